package render_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func says(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

func TestARealRunStaysReadableAndLeadsToItsModelCalls(t *testing.T) {
	s := servertest.New(t, "")
	run := s.AppendCodingRun(5, 300)
	trace := must.Get(s.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: run.Task}))
	tree := draw(t, trace, false, "tree")
	t.Log("\n" + tree)
	if lines := strings.Count(tree, "\n"); lines > 80 {
		t.Errorf("the trace has %d lines", lines)
	}
	says(t, tree, `tool call Bash and 299 like it`, `allowed ×292  reads of 292 more hosts`,
		`sub-agent Explore and 4 like it`, `grt_\w+ is its agent's a4`, `tokens: 5,000 in, 50 out`,
		`sub-agent publisher  `+run.Pusher, `tokens: at least 2,500 in, an unknown number out`,
		`git.example web.write, WRITE, by git`, `stray.example .*\n.*UNPLACED`, `placed here by its content`)
	says(t, draw(t, trace, true, "tree"), `mirror299.example`)

	var why strings.Builder
	chains := must.Get(s.Owner.Why(t.Context(), zanjir.WhyQuery{Target: "git.example"})).Chains
	must.Do(t, render.FromChains(chains, false).Write(&why, "tree"))
	says(t, why.String(), `(?s)task of user:.*grant to planner.*tool call Agent.*sub-agent general-purpose.*tool call Agent.*`+
		run.Pusher+`.*tool call Bash.*asked for by the model call `+run.Asked)

	var log strings.Builder
	must.Do(t, render.ActionTable(&log)(s.Actions(zanjir.ActionQuery{Task: run.Task, Scope: "web.*"})))
	says(t, log.String(), run.Push+`.* git, tool call Bash, asked for by `+run.Asked, run.Unplaced+`.*UNPLACED`)
}
