package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/cli"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestThePageListsTodaysCommands(t *testing.T) {
	text := strings.ReplaceAll(string(must.Get(os.ReadFile("../../../"+page))), "\r", "")
	if withCommands(text, cli.Root()) != text {
		t.Errorf("%s is out of date: run `go run ./internal/cli/reference` in the root of the repository", page)
	}
}

func TestAReleaseHasManualPagesAndCompletions(t *testing.T) {
	dir := t.TempDir()
	must.Do(t, writeForRelease(cli.Root(), dir))
	for name, want := range map[string]string{
		"man/zanjir.1":             "zanjir-run(1)",
		"man/zanjir-block.1":       "or * for everything",
		"man/zanjir-service-add.1": "--own-login",
		"completions/zanjir.bash":  "__start_zanjir",
		"completions/zanjir.zsh":   "#compdef zanjir",
		"completions/zanjir.fish":  "complete -c zanjir",
	} {
		if text := string(must.Get(os.ReadFile(filepath.Join(dir, name)))); !strings.Contains(text, want) {
			t.Errorf("%s lacks %q:\n%s", name, want, text)
		}
	}
}
