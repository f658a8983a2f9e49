package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// NPM returns the path of a file in the packages that npm/package.json lists.
func NPM(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	_, self, _, _ := runtime.Caller(0)
	path := filepath.Join(filepath.Dir(self), "npm", "node_modules", filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		Missing(t, "needs %s: run `npm ci` in internal/e2e/testenv/npm", name)
	}
	return path
}
