package alert

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/text/plain"
)

var (
	// inert escapes what Slack reads as a link or a mention, and what would end a code span.
	inert = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'", "://", "[://]", "@", "[@]")
	// Slack makes a link of whatever looks like a host's name, even in a code span.
	dotInName = regexp.MustCompile(`\.([\pL\pN])`)
)

// quote makes an agent's text a code span in Slack, with no mention, link or markup of its own.
// The console's search and `zanjir why` read an address in this form.
func quote(text string) string {
	const most = 200
	if runes := []rune(text); len(runes) > most {
		text = string(runes[:most]) + "…"
	}
	return "`" + dotInName.ReplaceAllString(inert.Replace(plain.Line(text)), "[.]$1") + "`"
}

// chainText names the hops from a principal down to a step. Of a long chain, it keeps both ends.
func chainText(principal string, steps []zanjir.Step) string {
	const each = 5
	names := []string{quote(principal)}
	for i, step := range steps {
		if i < each || i >= len(steps)-each {
			names = append(names, quote(step.Name))
		} else if i == each {
			names = append(names, "…")
		}
	}
	return strings.Join(names, " → ")
}

func approvalText(a zanjir.Approval, console string) string {
	return fmt.Sprintf("*Approval needed:* %s asks for %s\n%s\n%s, in the task %s\n<%s/approvals/%s|Review it>",
		quote(a.Actor), quote(a.Needed), quote(a.Method+" "+a.Target+" "+a.Path),
		chainText(a.Principal, a.Steps), quote(a.Purpose), console, a.ID)
}

func (f *Fired) text() string {
	var b strings.Builder
	switch {
	case f.When == config.Denials:
		fmt.Fprintf(&b, "*%d denials within %s*", f.Count, f.Within)
		if f.Target != "" {
			fmt.Fprintf(&b, ", the last at %s", quote(f.Target))
		}
	case f.Reason != "":
		fmt.Fprintf(&b, "*New host tried:* %s", quote(f.Target))
	default:
		fmt.Fprintf(&b, "*New host reached:* %s", quote(f.Target))
	}
	if f.Reason != "" {
		fmt.Fprintf(&b, " (denied: %s)", quote(f.Reason))
	}
	if f.More > 0 {
		fmt.Fprintf(&b, ", and up to %d more new hosts", f.More)
	}
	fmt.Fprintf(&b, "\n%s, in the task %s\n", chainText(f.Principal, f.Steps), quote(f.Purpose))
	switch {
	case f.Failure != "":
		fmt.Fprintf(&b, "*The rule could NOT %s the task:* %s\n", f.Then, quote(f.Failure))
	case f.Then == config.ThenBlock:
		fmt.Fprintf(&b, "The task is blocked. `zanjir unblock %s` lifts that.\n", f.BlockID)
	case f.Then == config.ThenRevoke:
		b.WriteString("The task is revoked.\n")
	}
	fmt.Fprintf(&b, "<%s|Open it in the console>", f.URL)
	return b.String()
}
