package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// marker ends the part of the page that is written by hand.
const marker = "<!-- generated: go run ./internal/cli/reference -->\n"

// explainedAbove are the flags that the page describes once, for all commands.
var explainedAbove = []string{"help", "json", "since", "until", "limit"}

// escape keeps help text, such as *.HOST, from being read as emphasis.
var escape = strings.NewReplacer("*", `\*`).Replace

// withCommands returns the page with all that follows its marker made anew.
func withCommands(page string, root *cobra.Command) string {
	head, _, _ := strings.Cut(strings.ReplaceAll(page, "\r", ""), marker)
	var list strings.Builder
	for _, group := range root.Groups() {
		fmt.Fprintf(&list, "\n## %s\n\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				list.WriteString(describe(cmd))
			}
		}
	}
	return head + marker + list.String()
}

// describe returns a list item for a command, or one for each of its subcommands.
func describe(cmd *cobra.Command) string {
	if cmd.HasAvailableSubCommands() {
		var items string
		for _, sub := range cmd.Commands() {
			items += describe(sub)
		}
		return items
	}
	form := strings.TrimPrefix(strings.ReplaceAll(cmd.UseLine(), " [flags]", ""), "zanjir ")
	item := fmt.Sprintf("- **`%s`**: %s.\n", form, escape(cmd.Short))
	var flags []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		inForm := slices.Contains(strings.Fields(form), "--"+f.Name)
		if !f.Hidden && !inForm && !slices.Contains(explainedAbove, f.Name) {
			value, _ := pflag.UnquoteUsage(f)
			flags = append(flags, "`"+strings.TrimSpace("--"+f.Name+" "+value)+"`")
		}
	})
	if len(flags) > 0 {
		item += "  " + strings.Join(flags, ", ") + "\n"
	}
	return item
}

// forMarkdown escapes the help of a command and those below it, which cobra reads as Markdown for manual pages.
func forMarkdown(cmd *cobra.Command) *cobra.Command {
	cmd.Long = escape(cmd.Long)
	cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Usage = escape(f.Usage) })
	for _, sub := range cmd.Commands() {
		forMarkdown(sub)
	}
	return cmd
}
