package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/refusal"
)

func whyCommand() *cobra.Command {
	var q zanjir.WhyQuery
	cmd := &cobra.Command{
		Use:   "why HOST|URL|ADDRESS|ACTION|-",
		Short: "Look backward: how did it get there?",
		Long: `Show the chains of delegation that reached a host (on any port), a domain, a URL
or an IP address, that used a credential, or that led to one action, from the
principal down to the step that sent the request.

With -, read a request's headers from standard input, as its receiver logged
them, and follow the Zanjir-Attribution among them.`,
		Example: `  zanjir why external.example.gov --since 24h
  zanjir why https://external.example.gov/v1/calendars/team
  zanjir why '*.example.gov'
  zanjir why 203.0.113.7 --since '2026-03-01 14:00' --until '2026-03-01 14:10'
  zanjir why --credential office-token
  zanjir why act_…
  zanjir why - < headers.txt`,
		Args: func(cmd *cobra.Command, args []string) error {
			if q.Credential != "" && len(args) == 0 {
				return nil
			}
			return takes("HOST, URL, ACTION or -")(cmd, args)
		},
	}
	textFlag(cmd, &q.Credential, "credential", "only what used the credential of this `NAME`")
	w := windowFlags(cmd, "chains")
	cmd.Flag("limit").Usage = "show the latest `N` tasks; with --all or --json, stop after N chains"
	v := viewFlags(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (err error) {
		q.Target = strings.Join(args, "")
		name := q.Target
		if q.Target == "-" {
			if q.Target, err = readAttribution(); err != nil {
				return err
			}
			name = "that request"
		}
		if q.Credential != "" {
			name = strings.TrimSpace(name + " credential " + q.Credential)
		}
		if !v.all && !v.json {
			q.Latest = true
			w.latest = latestDrawn
			w.things = "tasks"
		}
		all, err := askWhy(ctx, c, q, w)
		if len(all.Chains)+len(all.Pruned) == 0 && (err == nil || refusedAs(err, refusal.NotFound)) {
			noticeEmpty(ctx, c, "record of "+name+w.String())
		}
		noticeEach(all.Notes)
		if err != nil {
			return err
		}
		return v.print(all, func() error { return printChains(name+w.String(), all, v) })
	})
	return cmd
}

// askWhy joins the pages of an answer.
func askWhy(ctx context.Context, c *zanjir.Client, q zanjir.WhyQuery, w *window) (*zanjir.Chains, error) {
	all := &zanjir.Chains{Chains: []zanjir.Chain{}}
	_, err := w.pages(func(p zanjir.Page) (int, string, error) {
		q.Page = p
		page, err := c.Why(ctx, q)
		if err != nil {
			return 0, "", err
		}
		all.Chains = append(all.Chains, page.Chains...)
		all.Notes = append(all.Notes, page.Notes...)
		all.Pruned = append(all.Pruned, page.Pruned...)
		all.Action = page.Action
		all.Next = page.Next
		if q.Latest {
			return p.Limit, page.Next, nil // Its limit counts tasks, and a page that has a next is full.
		}
		return len(page.Chains), page.Next, nil
	})
	return all, err
}

func printChains(name string, all *zanjir.Chains, v *view) error {
	if v.format == "tree" && len(all.Chains) > 0 {
		if err := printf("%s: %s", name, tally(all)); err != nil {
			return err
		}
		if all.Action != nil {
			if err := render.Action(os.Stdout, *all.Action); err != nil {
				return err
			}
		}
		fmt.Println()
	}
	graph := render.FromChains(all.Chains, v.all)
	pruned := all.Pruned
	if !v.all && len(pruned) > latestDrawn {
		notice("these are the latest %d records of pruned tasks, of %d: add --all or --json", latestDrawn, len(pruned))
		pruned = pruned[:latestDrawn]
	}
	graph.AddPruned(pruned)
	return graph.Write(os.Stdout, v.format)
}

// tally sums up an answer in a line.
func tally(all *zanjir.Chains) string {
	var counts collapse.Counts
	tasks := map[string]bool{}
	unlisted := map[string]uint64{}
	for _, c := range all.Chains {
		for _, t := range c.Targets {
			counts.Add(t)
		}
		tasks[c.TaskID] = true
		if g := c.Grants[len(c.Grants)-1]; g.Unlisted > 0 && all.Action == nil {
			unlisted[g.ID] = g.Unlisted
		}
	}
	text := fmt.Sprintf("%d allowed, %d denied, from %s in %s",
		counts.Allowed, counts.Denied, render.Count(len(all.Chains), "step"), render.Count(len(tasks), "task"))
	if all.Next != "" {
		text += ", of more"
	}
	if len(all.Pruned) > 0 {
		text += ", besides pruned ones"
	}
	if counts.Writes > 0 {
		text += fmt.Sprintf("; %d wrote", counts.Writes)
	}
	var more uint64
	for _, n := range unlisted {
		more += n
	}
	if more > 0 {
		text += fmt.Sprintf("; up to %d more were denied too fast to list", more)
	}
	return text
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
