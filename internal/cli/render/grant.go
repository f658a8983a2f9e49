package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// withState ends the title of a task or a grant.
func (n *node) withState(state string) *node {
	if state == "revoked" {
		state = "REVOKED"
		n.colour = "red"
	}
	n.title = strings.TrimSpace(n.title + "  " + state)
	return n
}

// note adds a line under the title.
func (n *node) note(format string, args ...any) {
	n.notes = append(n.notes, fmt.Sprintf(format, args...))
}

func fromTask(t zanjir.Task) *node {
	n := &node{title: fmt.Sprintf("task of %s  %s", t.Principal, t.ID)}
	if !t.Pruned {
		n.note("purpose: %s", t.Purpose)
	}
	if t.Login != nil {
		n.note("subject: %s", t.Login.Subject)
		n.note("issuer: %s", t.Login.Issuer)
	}
	if len(t.Labels) > 0 {
		n.note("labels: %s", Labels(t.Labels))
	}
	if t.Resume != "" {
		n.note("resumes as: %s", t.Resume)
	}
	if !t.OpenedAt.IsZero() { // A chain does not say.
		n.note("opened %s; %s, %d allowed, %d denied", Time(t.OpenedAt), Count(t.Grants, "grant"), t.Allowed, t.Denied)
	}
	if t.End != nil {
		n.note("%s", Ending(t.State, t.End))
	}
	if t.Pruned {
		n.note("pruned: its history is in its archived bundle")
	}
	return n.withState(t.State)
}

// fromGrants describes like grants, leaving out an end that was told above them.
func (b builder) fromGrants(group collapse.Group, told *zanjir.End) *node {
	g := group[0].Grant
	n := &node{title: heading("grant to", group, g.ID)}
	if g.AgentID != "" {
		n.title = heading("sub-agent", group, g.ID)
		n.notes = b.subagents(group)
	}
	if g.FullAuthority != "" {
		n.colour = "orange"
		n.note("FULL AUTHORITY: %s", g.FullAuthority)
	}
	holds := "holds"
	if group.Varied() {
		holds = "one holds"
	}
	held := g.Allow
	if len(held) == 0 {
		held = []string{"nothing"}
	}
	n.notes = slices.Concat(n.notes, b.list(holds, held), b.list("may ask", g.Ask),
		b.list("gave up", permission.Losses(g.GaveUp, g.Allow, g.Ask)))
	for _, name := range slices.Sorted(maps.Keys(g.Params)) {
		n.note("parameter %s: %q", name, g.Params[name])
	}
	if len(g.Subagents) > 0 {
		n.note("its sub-agents hold %s", Labels(g.Subagents))
	}
	if g.Confined {
		n.note("confined to the gateway")
	}
	if g.Unconfined {
		n.note("NOT CONFINED: run with --confine=false")
	}
	if g.DPoPKey != "" {
		n.note("bound to a key")
	}
	if unlisted := group.Unlisted(); unlisted > 0 {
		n.note("%s, counted but not listed", Count(unlisted, "more refusal"))
	}
	if usage := view.Tokens(group.Usage()); usage != "" {
		n.note("tokens: %s", usage)
	}
	ended := g.End != nil && (told == nil || told.ID != g.End.ID)
	if ended && g.State == "revoked" {
		n.note("%s", Ending(g.State, g.End))
	}
	for _, r := range b.reach[g.ID] {
		n.note("%s", reach(r))
	}
	if group.Count() == 1 {
		n.noteParticulars(g, ended)
	}
	return n.withState(g.State)
}

// noteParticulars adds what is true of one grant, and would not be of those like it.
func (n *node) noteParticulars(g *zanjir.Grant, ended bool) {
	for _, budget := range g.Budget {
		n.note("budget %s, %d used", budget.Limit, budget.Used)
	}
	if g.ForAction != "" {
		n.note("serves the call %s", g.ForAction)
	}
	switch {
	case g.State == "expired":
		n.note("expired %s", Time(g.ExpiresAt))
	case g.End == nil:
		n.note("expires %s", Time(g.ExpiresAt))
	case !ended || g.State == "revoked":
	case g.End.By == g.ID && g.End.Reason == "":
		n.note("%s %s by its holder", g.State, Time(g.End.Time))
	default:
		n.note("%s", Ending(g.State, g.End))
	}
}

// subagents pairs the agent's own id for each with the grant to revoke.
func (b builder) subagents(group collapse.Group) []string {
	if group.Count() == 1 {
		g := group[0].Grant
		return []string{fmt.Sprintf("its agent knows it as %s, of the type %s", g.AgentID, cmp.Or(g.AgentType, "unknown"))}
	}
	var lines []string
	for _, member := range group {
		lines = append(lines, fmt.Sprintf("%s is its agent's %s", member.Grant.ID, member.Grant.AgentID))
	}
	return cut(lines, mostListed)
}

// cut shortens a list to so many items, of which the last counts the rest.
func cut(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(slices.Clone(items[:most-1]), fmt.Sprintf("and %d more (--all lists them)", len(items)-most+1))
}

// list writes items after a label: on one line if they fit, or else one a line.
func (b builder) list(label string, items []string) []string {
	const width = 72
	if len(items) == 0 {
		return nil
	}
	if line := label + " " + strings.Join(items, ", "); len(line) <= width {
		return []string{line}
	}
	if !b.all {
		items = cut(items, mostListed)
	}
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = label + " " + item
		label = strings.Repeat(" ", len(label))
	}
	return lines
}

func reach(r zanjir.Reach) string {
	line := "could reach " + cmp.Or(r.Host, "no host in today's catalog")
	if r.Credential != "" {
		line += " with credential " + r.Credential
	}
	if r.Ask {
		line += ", if approved"
	}
	return line + ": " + r.Permission
}

// Ending says when, by whom and why something came to its state.
func Ending(state string, e *zanjir.End) string {
	line := state + " " + Time(e.Time)
	if e.By != "" {
		line += " by " + e.By
	}
	if e.Reason != "" {
		line += ": " + e.Reason
	}
	return line
}

// Labels writes a task's labels in order of key.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, " ")
}
