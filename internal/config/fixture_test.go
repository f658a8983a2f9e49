package config

import (
	_ "embed"
	"os"
	"path/filepath"
	"testing"
)

//go:embed testdata/sample.yaml
var sample string

func home(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func load(t testing.TB, config string) *Config {
	t.Helper()
	c, err := Load(home(t, map[string]string{"zanjir.yaml": config}))
	if err != nil {
		t.Fatal(err)
	}
	return c
}
