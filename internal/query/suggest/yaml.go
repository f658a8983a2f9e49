package suggest

import (
	"fmt"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// A document quotes whatever an agent chose, or keeps it to one line of a comment.
type document struct{ strings.Builder }

func (d *document) comment(indent, format string, args ...any) {
	fmt.Fprintf(d, "%s# %s\n", indent, plain.Line(fmt.Sprintf(format, args...)))
}

func (d *document) list(key string, texts []string) {
	if len(texts) > 0 {
		fmt.Fprintf(d, "    %s:\n", key)
	}
	for _, text := range texts {
		fmt.Fprintf(d, "      - %q\n", text)
	}
}

func (d *document) profile(p zanjir.SuggestedProfile) {
	const indent = "    "
	fmt.Fprintf(d, "  %q:\n", p.Name)
	if p.Under != nil {
		d.comment(indent, "for %s under %s", p.Actor, strings.Join(p.Under, " > "))
	}
	d.list("params", p.Params)
	d.list("allow", p.Allow)
	if len(p.Allow) == 0 {
		d.WriteString("    allow: []\n")
	}
	d.list("ask", p.Ask)
	d.list("budget", p.Budget)
	if p.TTL != "" {
		fmt.Fprintf(d, "    ttl: %s\n", p.TTL)
	}
	if len(p.Subagents) > 0 {
		d.WriteString("    subagents:\n")
	}
	for _, agentType := range sortedKeys(p.Subagents) {
		fmt.Fprintf(d, "      %q: %q\n", agentType, p.Subagents[agentType])
	}
	if p.FullAuthority != "" {
		fmt.Fprintf(d, "    full_authority: %q\n", p.FullAuthority)
	}
	for _, note := range p.Notes {
		d.comment(indent, "%s", note)
	}
	for _, text := range p.Unused {
		d.comment(indent, "unused: %s", text)
	}
}

func asYAML(s *zanjir.Suggestion) string {
	var d document
	d.WriteString("profiles:\n")
	for _, p := range s.Profiles {
		d.profile(p)
	}
	if len(s.Denied) > 0 {
		d.WriteString("\n# Denied, and so not learned from:\n")
	}
	for _, denial := range s.Denied {
		what := strings.TrimSpace(denial.Target + " " + denial.Scope)
		if denial.Needed != "" {
			what = denial.Needed
		}
		d.comment("", "  ×%d %s: %s (%s)", denial.Count, denial.Actor, what, denial.Reason)
		if denial.Admitted {
			d.comment("", "    ADMITTED above all the same: another grant of this actor held that")
		}
	}
	return d.String()
}
