// Command reference writes what is made from zanjir's own help. Run it in the root of the repository:
//
//	go run ./internal/cli/reference        the list of commands in docs/cli.md
//	go run ./internal/cli/reference DIR    manual pages and completions, for a release
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/zanjir/zanjir/internal/cli"
)

const page = "docs/cli.md"

func main() {
	var err error
	if len(os.Args) > 1 {
		err = writeForRelease(cli.Root(), os.Args[1])
	} else {
		err = rewritePage(cli.Root())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func rewritePage(root *cobra.Command) error {
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	return os.WriteFile(page, []byte(withCommands(string(old), root)), 0o644)
}

func writeForRelease(root *cobra.Command, dir string) error {
	man := filepath.Join(dir, "man")
	completions := filepath.Join(dir, "completions")
	if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root.DisableAutoGenTag = true
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(completions, "zanjir.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "zanjir.zsh")),
		root.GenFishCompletionFile(filepath.Join(completions, "zanjir.fish"), true),
		doc.GenManTree(forMarkdown(root), &doc.GenManHeader{Source: "zanjir", Manual: "zanjir manual"}, man),
	)
}
