package evidence

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// What String tells in full. The fields of a Verdict have the rest.
const maxGrantsTold, maxLinesTold, maxIndent = 100, 20, 12

// String tells the chain in plain words: who authorised what, through which
// hops, and which step used it.
func (v *Verdict) String() string {
	var b strings.Builder
	say := func(depth int, format string, args ...any) {
		b.WriteString(strings.Repeat("  ", min(depth, maxIndent)) + plain.Line(fmt.Sprintf(format, args...)) + "\n")
	}
	say(0, "Verified: %s is complete through entry %d, at %s.", v.Task, v.Entries, v.Time.Format(time.RFC3339))
	say(0, "It shows %s allowed and %d denied. Signed by %s", count(v.Allowed, "action"), v.Denied, v.Key)

	children := map[string][]*Grant{}
	told := 0
	for i := range v.Grants {
		g := &v.Grants[i]
		children[g.Parent] = append(children[g.Parent], g)
	}
	var tell func(g *Grant, by string, depth int)
	tell = func(g *Grant, by string, depth int) {
		if told == maxGrantsTold {
			return
		}
		told++
		say(0, "")
		when := fmt.Sprintf("from %s until %s (%s)", g.Issued.Format(time.RFC3339), g.Expires.Format(time.RFC3339), g.ID)
		switch {
		case g.Parent == "":
			say(depth, "%s authorised %s for %q, %s", by, g.Actor, v.Purpose, when)
		case g.AgentID != "":
			say(depth, "%s started its own sub-agent %s (id %q) in step %q, %s", by, g.Actor, g.AgentID, g.ParentStep, when)
		case g.ForAction != "":
			say(depth, "%s called the tool proxy %s in step %q, %s", by, g.Actor, g.ParentStep, when)
		default:
			say(depth, "%s delegated to %s in step %q, %s", by, g.Actor, g.ParentStep, when)
		}
		for _, line := range g.lines() {
			say(depth+1, "%s", line)
		}
		for _, child := range children[g.ID] {
			tell(child, g.Actor, depth+1)
		}
	}
	for _, root := range children[""] {
		tell(root, v.Principal, 0)
	}
	if rest := len(v.Grants) - told; rest > 0 {
		say(0, "… and %s more, all checked", count(uint64(rest), "grant"))
	}
	for i, note := range v.Notes {
		if i == 0 {
			say(0, "")
		}
		say(0, "%s", note)
	}
	return b.String()
}

func (g *Grant) lines() []string {
	lines := []string{"may use " + cmp.Or(strings.Join(few(g.Allow), "; "), "nothing outright")}
	if len(g.Ask) > 0 {
		lines = append(lines, "may ask for "+strings.Join(few(g.Ask), "; "))
	}
	if len(g.Budget) > 0 {
		lines = append(lines, "within the budget "+strings.Join(few(g.Budget), "; "))
	}
	if g.FullAuthority != "" {
		lines = append(lines, fmt.Sprintf("may hold all that its parent does, for the reason %q", g.FullAuthority))
	}
	if g.Unconfined {
		lines = append(lines, "was not confined (--confine=false), so it could go round the gateway")
	}
	var uses []string
	for _, u := range g.Uses {
		what := fmt.Sprintf("%s on %s, %s", cmp.Or(u.Scope, "a request with no scope"), u.Target, count(u.Count, "time"))
		switch {
		case u.Reason != "":
			what = "was denied " + what + ": " + u.Reason
		case u.Credential != "":
			what = "used " + what + ", with the credential " + u.Credential
		default:
			what = "used " + what
		}
		if u.Basis != task.ByToken.String() {
			what += " (" + basisInWords(u.Basis) + ")"
		}
		if u.Tool != "" {
			uses = append(uses, fmt.Sprintf("the tool call %s (id %q) %s", u.Tool, u.CallID, what))
		} else {
			uses = append(uses, fmt.Sprintf("step %q %s", u.Step, what))
		}
	}
	return append(append(lines, few(uses)...), few(g.Notes)...)
}

// basisInWords says how an action was placed, if not by its own grant's token.
func basisInWords(basis string) string {
	switch task.Basis(basis) {
	case task.Claimed:
		return "claimed by an id that the agent gave"
	case task.Matched:
		return "matched by content to an open tool call"
	case task.Unplaced:
		return "unplaced: it may be a sub-agent's"
	default:
		return "placed as " + basis
	}
}

// few keeps the first and the last of a long list.
func few(lines []string) []string {
	if len(lines) <= maxLinesTold {
		return lines
	}
	first := lines[: maxLinesTold-2 : maxLinesTold-2]
	return append(first, fmt.Sprintf("… %d more", len(lines)-len(first)-1), lines[len(lines)-1])
}

func count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func approvalInWords(a *task.Approval) string {
	q := &a.Asked
	asked := fmt.Sprintf("asked for %s %s/%s", q.Method, q.Target, strings.TrimPrefix(q.Path, "/"))
	switch answer := a.Answer; {
	case answer == nil:
		return asked + ", and had no answer"
	case !answer.Approve:
		return asked + ", which " + answer.By + " refused"
	case a.Standing != nil:
		return asked + ", and " + answer.By + " approved every use of " + strings.Join(few(answer.ForGrant), "; ")
	default:
		return asked + ", which " + answer.By + " approved once"
	}
}

func endInWords(g *task.Grant) (lines []string) {
	if g.Unlisted > 0 {
		lines = append(lines, "had "+count(g.Unlisted, "more refusal")+", too fast to be listed")
	}
	switch end := g.End; {
	case end == nil:
	case end.Grant != g.Ref:
		lines = append(lines, fmt.Sprintf("was %s with a grant above it, at %s", end.Status, end.Time))
	case end.Reason == "":
		lines = append(lines, fmt.Sprintf("was %s at %s by %s", end.Status, end.Time, end.By))
	default:
		lines = append(lines, fmt.Sprintf("was %s at %s by %s: %q", end.Status, end.Time, end.By, end.Reason))
	}
	return lines
}
