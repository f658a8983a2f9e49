package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/refusal"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why HOST|URL|ACTION|-",
		Short: "Look backward: how did it get there?",
		Long: `Show every chain of delegation that reached a host or a URL, or that led to one
action, from the principal down to the step that sent the request.

With -, read a request's headers from standard input, as its receiver logged
them, and follow the Zanjir-Attribution among them.`,
		Example: `  zanjir why external.example.gov --since 24h
  zanjir why https://external.example.gov/v1/calendars/team
  zanjir why act_…
  zanjir why - < headers.txt`,
		Args: takes("HOST, URL, ACTION or -"),
	}
	w := windowFlags(cmd, "chains")
	v := viewFlags(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (err error) {
		target := args[0]
		name := args[0]
		if target == "-" {
			if target, err = readAttribution(); err != nil {
				return err
			}
			name = "that request"
		}
		all := zanjir.Chains{Chains: []zanjir.Chain{}}
		n, err := w.pages(func(p zanjir.Page) (int, string, error) {
			page, err := c.Why(ctx, zanjir.WhyQuery{Target: target, Page: p})
			if err != nil {
				return 0, "", err
			}
			all.Chains = append(all.Chains, page.Chains...)
			all.Next = page.Next
			return len(page.Chains), page.Next, nil
		})
		if n == 0 && (err == nil || refusedAs(err, refusal.NotFound)) {
			noticeEmpty(ctx, c, "record of "+name)
		}
		if err != nil {
			return err
		}
		return v.print(all, func() error {
			if v.format == "tree" && n > 0 {
				if err := printf("%s: %s", name, tally(all.Chains)); err != nil {
					return err
				}
				fmt.Println()
			}
			return render.FromChains(all.Chains, v.all).Write(os.Stdout, v.format)
		})
	})
	return cmd
}

func tally(chains []zanjir.Chain) string {
	var allowed, denied uint64
	tasks := map[string]bool{}
	for _, c := range chains {
		allowed = allowed + c.Allowed
		denied = denied + c.Denied
		tasks[c.TaskID] = true
	}
	return fmt.Sprintf("%d allowed, %d denied, from %s in %s", allowed, denied, render.Count(len(chains), "step"), render.Count(len(tasks), "task"))
}

func readAttribution() (string, error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		notice("paste the headers, then press Ctrl-D")
	}
	text, err := readInput()
	if err != nil {
		return "", err
	}
	return findAttribution(text)
}

var (
	// Each log has its own way to write a quotation mark.
	attributionHeader = regexp.MustCompile(`\bprincipal=.*?\baction=(?:\\*"|\\+x22|\\+u0022|&quot;|&#34;)+(act_\w+)`)
	actionHeader      = regexp.MustCompile(`(?i)zanjir[-_]action["']?[ \t]*[:=][ \t\["']*(act_\w+)`)
)

// findAttribution finds the id of one action in pasted headers: in the request's
// Zanjir-Attribution, or else the answer's Zanjir-Action. They may be raw, or
// prefixed as by curl -v, or in a log.
func findAttribution(text string) (string, error) {
	for _, header := range []*regexp.Regexp{attributionHeader, actionHeader} {
		var values []string
		for _, match := range header.FindAllStringSubmatch(text, -1) {
			values = append(values, match[1])
		}
		values = slices.Compact(values)
		if len(values) == 1 {
			return values[0], nil
		} else if len(values) > 1 {
			return "", errors.New("standard input holds the headers of several requests: give those of one")
		}
	}
	return "", errors.New("standard input holds no Zanjir-Attribution header: if the request had none, ask by its host, with `zanjir why HOST`")
}
