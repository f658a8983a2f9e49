// Package cli is the zanjir command. Most commands call the Go client and print.
//
// Data goes to standard output and everything else to standard error. Text from
// the server is printed only through printf, notice, printJSON and package
// render, which keep it from acting on the terminal. The exit status is 0, 1 for
// a refusal or failure, or 2 for bad usage.
//
// A command is a function in its own file and a line in [commands].
package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// commands lists every command under its heading in the help.
func commands() []group {
	return []group{
		{"Run agents", []*cobra.Command{
			demoCommand(),
			runCommand(),
			spawnCommand(),
			stepCommand(),
			closeCommand(),
			checkCommand(),
			suggestCommand(),
			simulateCommand(),
			mcpCommand(),
		}},
		{"Investigate and stop", []*cobra.Command{
			consoleCommand(),
			tasksCommand(),
			traceCommand(),
			whyCommand(),
			hostsCommand(),
			logCommand(),
			eventsCommand(),
			revokeCommand(),
			blockCommand(),
			blocksCommand(),
			unblockCommand(),
		}},
		{"Approve", []*cobra.Command{
			approvalsCommand(),
			approveCommand(),
			refuseCommand(),
		}},
		{"Prove", []*cobra.Command{
			evidenceCommand(),
			verifyCommand(),
			pubkeyCommand(),
			checkpointCommand(),
		}},
		{"Configure", []*cobra.Command{
			principalCommand(),
			secretCommand(),
			serviceCommand(),
			scopesCommand(),
			reloadCommand(),
		}},
		{"Operate", []*cobra.Command{
			serveCommand(),
			statusCommand(),
			stopCommand(),
			doctorCommand(),
			fsckCommand(),
			backupCommand(),
			restoreCommand(),
			pruneCommand(),
			rotateCommand(),
			versionCommand(),
		}},
	}
}

type group struct {
	title    string
	commands []*cobra.Command
}

// Root returns the tree of all commands.
func Root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "zanjir",
		Short: "Make the actions of AI agents attributable and stoppable",
		Example: `  zanjir demo
  zanjir run --purpose docs --allow web.read:host=example.com -- curl https://example.com
  zanjir why example.com
  zanjir revoke tsk_… --reason "wrong host"`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("zanjir {{.Version}}\n")
	for _, g := range commands() {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title + ":"})
		for _, cmd := range g.commands {
			cmd.GroupID = g.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// Main runs one command line and returns its exit status.
func Main(args []string) int {
	startPacing()
	root := Root()
	root.SetArgs(args)
	// What fails before a command's own code starts is bad usage.
	started := false
	onStart(root, func() { started = true })
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "zanjir:", plain.Paragraph(explain(err)))
	if _, usage := errors.AsType[usageError](err); usage || !started {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
		return 2
	}
	if e, ok := errors.AsType[*launch.StartError](err); ok {
		return e.Status
	}
	return 1
}

func onStart(cmd *cobra.Command, hook func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			hook()
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		onStart(sub, hook)
	}
}

// explain adds the next step to a failure to reach the server.
func explain(err error) string {
	call, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err.Error()
	}
	next := "check ZANJIR_URL, and that the server is running"
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		next = "set ZANJIR_CA to the file of roots that its certificate chains to"
	}
	server, _, _ := strings.Cut(call.URL, "/v1/")
	return fmt.Sprintf("no answer from the server at %s: %v: %s", server, call.Err, next)
}

// An exitStatus ends the program with that status, and with nothing more said.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// A usageError is a command line that makes no sense, whatever the server holds.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// takes requires one argument for each name, except those in [brackets]. It
// never repeats an argument, which may be a secret typed in the wrong place.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return usagef("too many arguments: the form is `%s`", cmd.UseLine())
		}
		for i, name := range names {
			if !strings.HasPrefix(name, "[") && (i >= len(args) || args[i] == "") {
				return usagef("missing %s", name)
			}
		}
		for _, arg := range args {
			if id, isToken := task.OfToken(arg); isToken {
				return usagef("that is a grant's token, which is a secret: give an id, such as that of its task, %s", id)
			}
		}
		return nil
	}
}

// parent returns a command that only holds others.
func parent(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	cmd.AddCommand(subcommands...)
	var names, examples []string
	for _, sub := range subcommands {
		first, _, _ := strings.Cut(sub.Example, "\n")
		names = append(names, sub.Name())
		examples = append(examples, first)
	}
	cmd.Example = strings.Join(examples, "\n")
	cmd.RunE = func(*cobra.Command, []string) error {
		return usagef("%s needs one of: %s", name, strings.Join(names, ", "))
	}
	return cmd
}
