package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/text/instant"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

// A parsedFlag hands its text to a function, whose error is bad usage.
type parsedFlag struct {
	kind, text string
	parse      func(string) error
}

func (f *parsedFlag) Type() string   { return f.kind }
func (f *parsedFlag) String() string { return f.text }
func (f *parsedFlag) Set(text string) error {
	f.text = text
	return f.parse(text)
}

// choiceFlag adds a flag that takes one of a few words. Its default is what p holds.
func choiceFlag(cmd *cobra.Command, p *string, name, usage string, choices ...string) {
	cmd.Flags().Var(&parsedFlag{strings.Join(choices, "|"), *p, func(text string) error {
		if !slices.Contains(choices, text) {
			return errors.New("choose one of " + strings.Join(choices, ", "))
		}
		*p = text
		return nil
	}}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// textFlag adds a flag whose absence means something else, so that an unset variable must not stand for it.
func textFlag(cmd *cobra.Command, p *string, name, usage string) {
	cmd.Flags().Var(&parsedFlag{"string", "", func(text string) error {
		*p = text
		if strings.TrimSpace(text) == "" {
			return errors.New("it is empty, as when a variable is not set")
		}
		return nil
	}}, name, usage)
}

// permissionsFlag adds a flag that is repeated, since a permission has commas of its own.
// It drops the carriage return that comes with a line of a file saved on Windows.
func permissionsFlag(cmd *cobra.Command, p *[]string, name, usage string) {
	cmd.Flags().Var(&parsedFlag{"stringArray", "", func(text string) error {
		*p = append(*p, strings.TrimSuffix(text, "\r"))
		return nil
	}}, name, usage)
}

// spanFlag adds a flag that takes a length of time, which the API wants as text.
func spanFlag(cmd *cobra.Command, p *string, name, usage string) {
	cmd.Flags().Var(&parsedFlag{"D", *p, func(text string) error {
		*p = text
		_, err := timespan.Parse(text)
		return err
	}}, name, usage)
}

// timeFlag adds a flag that takes a time, a date or an age.
func timeFlag(cmd *cobra.Command, p *time.Time, name, usage string) {
	cmd.Flags().Var(&parsedFlag{"TIME", "", func(text string) (err error) {
		*p, err = instant.Parse(text, time.Now())
		return err
	}}, name, usage)
}

// A window is the flags --since, --until and --limit of a question.
type window struct {
	since, until time.Time
	limit        uint
	things       string
	// latest, if set, is where a list of the latest things stops when no --limit is given.
	latest uint
}

func windowFlags(cmd *cobra.Command, things string) *window {
	w := &window{things: things}
	timeFlag(cmd, &w.since, "since", "from this time, date (UTC) or age, such as 90m or 7d")
	timeFlag(cmd, &w.until, "until", "before this time, date or age")
	cmd.Flags().UintVar(&w.limit, "limit", 0, fmt.Sprintf("stop after `N` %s", things))
	return w
}

// String says how the window was read, so that a time in the wrong zone is noticed.
func (w *window) String() (text string) {
	if !w.since.IsZero() {
		text = " since " + render.Time(w.since)
	}
	if !w.until.IsZero() {
		text += " before " + render.Time(w.until)
	}
	return text
}

func (w *window) check() error {
	// A server's clock may be a little ahead of this one.
	if now := time.Now(); w.since.After(now.Add(time.Minute)) {
		return usagef("--since was read as %s, which is in the future: it is %s now, and a time with no zone is in UTC",
			render.Time(w.since), render.Time(now))
	}
	if !w.until.IsZero() && !w.since.Before(w.until) {
		return usagef("--since must be earlier than --until")
	}
	return nil
}

// pages calls fetch for each page of the window. It gets back how many things
// the page held, and the cursor of the next. It returns how many there were in all.
func (w *window) pages(fetch func(zanjir.Page) (n int, next string, err error)) (int, error) {
	if err := w.check(); err != nil {
		return 0, err
	}
	page := zanjir.Page{Since: w.since, Until: w.until, Limit: 1000}
	limit := cmp.Or(w.limit, w.latest)
	total := 0
	for {
		if limit > 0 {
			page.Limit = int(min(1000, limit-uint(total)))
		}
		n, next, err := fetch(page)
		total += n
		switch {
		case err != nil || next == "":
			return total, err
		case limit == 0 || uint(total) < limit:
			page.Cursor = next
		case w.limit > 0:
			notice("stopped at --limit %d; there may be more %s", w.limit, w.things)
			return total, nil
		default:
			notice("these are the latest %d tasks, and there are more: narrow with --since and --until, or add --all or --json", limit)
			return total, nil
		}
	}
}

// noticeEach writes what an answer says of itself.
func noticeEach(notes []string) {
	for _, note := range notes {
		notice("%s", note)
	}
}
