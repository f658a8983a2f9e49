// Package testenv finds the outside programs and data that some tests need.
//
// A test that lacks one skips with its reason, so that the suite passes on a
// machine with only Go. Under ZANJIR_TEST_ALL=1 it fails instead.
// A test that asks for one is slow, and so skips under -short.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Slow skips a test under -short.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("is too slow for -short")
	}
}

// Missing skips or fails a test that cannot run here.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("ZANJIR_TEST_ALL") == "1" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "needs %s on PATH", name)
	}
	return path
}

// Data returns the path of a file in the folder that ZANJIR_TESTDATA names.
func Data(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	dir := os.Getenv("ZANJIR_TESTDATA")
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); dir == "" || err != nil {
		Missing(t, "needs %s in the folder that ZANJIR_TESTDATA names", name)
	}
	return path
}
