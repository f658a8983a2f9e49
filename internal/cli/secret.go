package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/text/plain"
)

func secretCommand() *cobra.Command {
	return parent("secret", "Manage the stored credentials, which agents never see", secretSet(), secretList(), secretRemove())
}

func secretSet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Store the value on standard input, encrypted",
		Long: `Store the value on standard input, encrypted. A service uses it as "secret:NAME".

At a terminal the value is asked for and not shown. One line ending is dropped from its end.`,
		Example: "  zanjir secret set calendar-token\n  zanjir secret set calendar-token < token.txt",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usagef("give the value on standard input, where other processes and the shell's history do not see it")
			}
			return takes("NAME")(cmd, args)
		},
	}
	return answers(cmd, anyHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Secret, error) {
		value, err := readSecret(args[0])
		if err != nil {
			return nil, err
		}
		return c.SetSecret(ctx, args[0], value)
	}, func(s *zanjir.Secret) error { return printf("stored %s", s.Name) })
}

// readSecret takes a secret's value from standard input, asking for it at a terminal.
func readSecret(name string) (value string, err error) {
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		value, err = askUnseen(fd, "Value of "+name+" (not shown): ")
	} else {
		value, err = readInput()
	}
	if line, ok := strings.CutSuffix(value, "\n"); ok {
		value = strings.TrimSuffix(line, "\r")
	}
	switch {
	case err != nil:
		return "", err
	case value == "":
		return "", errors.New("the value is empty: give it on standard input")
	case !utf8.ValidString(value):
		return "", errors.New("the value is not UTF-8 text: encode it as the service expects, such as in base64")
	}
	return value, nil
}

// askUnseen reads a line without echo, which it turns back on even after Ctrl-C.
func askUnseen(fd int, prompt string) (string, error) {
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupted)
	fmt.Fprint(os.Stderr, plain.Line(prompt))
	defer fmt.Fprintln(os.Stderr)
	var line []byte
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case err := <-read:
		return string(line), err
	case <-interrupted:
		_ = term.Restore(fd, state)
		return "", exitStatus(130)
	}
}

func secretList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the names of the stored secrets", Example: "  zanjir secret list", Args: takes()}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.Secrets, error) {
		list, err := c.Secrets(ctx)
		if err == nil && len(list.Secrets) == 0 {
			noticeEmpty(ctx, c, "secrets")
		}
		return list, err
	}, func(list *zanjir.Secrets) error {
		t := table("SECRET", "UPDATED")
		for _, s := range list.Secrets {
			t.Row(s.Name, render.Time(s.UpdatedAt))
		}
		return t.Flush()
	})
}

func secretRemove() *cobra.Command {
	cmd := &cobra.Command{Use: "rm NAME", Short: "Delete a secret", Example: "  zanjir secret rm calendar-token", Args: takes("NAME")}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Secret, error) {
		return c.RemoveSecret(ctx, args[0])
	}, func(s *zanjir.Secret) error { return printf("removed %s", s.Name) })
}
