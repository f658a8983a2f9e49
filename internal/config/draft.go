package config

import (
	"fmt"

	"github.com/zanjir/zanjir/internal/catalog"
)

// Try is Load as if the file at path, which is absolute, held text.
func Try(home, path string, text []byte) (*Config, error) {
	return loadWith(home, map[string][]byte{path: text})
}

// TryService is Try for a text that must define one service, and nothing else.
func TryService(home, path, name string, text []byte) (*catalog.Service, error) {
	d := &decoder{drafts: map[string][]byte{path: text}}
	defined := false
	for _, document := range d.readYAML(path) {
		d.keys(document, "services")
		d.keys(document.get("services"), name)
		defined = defined || document.get("services").get(name) != nil
	}
	if d.err != nil {
		return nil, d.err
	} else if !defined {
		return nil, fmt.Errorf("%s: this does not define the service %s: put it under services", path, name)
	}
	c, err := Try(home, path, text)
	if err != nil {
		return nil, err
	}
	s, _ := c.Service(name)
	return s, nil
}
