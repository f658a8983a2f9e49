package config

import (
	"fmt"
	"maps"

	"github.com/zanjir/zanjir/internal/catalog"
)

// Try is Load as if the file at path, which is absolute, held text.
func Try(home, path string, text []byte) (*Config, error) {
	return loadWith(home, map[string][]byte{path: text}, Stored{})
}

// TryService is LoadWith as if path, which may be a StoredPath, held a text.
// That must define one service, and nothing else.
func TryService(home string, stored Stored, path, name string, text []byte) (*catalog.Service, error) {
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
	drafts := d.drafts
	if path == StoredPath(name) {
		drafts = nil
		stored.Services = maps.Clone(stored.Services)
		stored.Services[name] = string(text)
	}
	c, err := loadBoth(home, drafts, stored)
	if err != nil {
		return nil, err
	}
	s, _ := c.Service(name)
	return s, nil
}
