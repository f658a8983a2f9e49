package simulation

import (
	"bytes"
	"io"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/task"
)

func (h *history) onDisk(t *modelTask) *task.State {
	return must.Get(h.Node.Ledger().LoadCopy(h.t.Context(), task.ID(t.id)))
}

// compare holds every token, and every task's count of allowed actions, to the model.
func (h *history) compare() {
	l := h.Node.Ledger()
	for _, t := range h.tasks {
		if t.pruned {
			continue
		}
		var allowed uint64
		var live []bool
		must.Do(h.t, l.ReadCurrent(h.t.Context(), task.ID(t.id), func(s *task.State) {
			allowed = s.Allowed
			for _, g := range t.grants {
				_, dead := s.Holder(task.HashOf(g.token), s.Now(l.Now()))
				live = append(live, dead == nil)
			}
		}))
		h.expect(allowed, t.allowed(), "the allowed actions of "+t.id)
		for i, g := range t.grants {
			h.expect(live[i], g.live(h.now), "the token of "+g.id+" is good")
		}
	}
}

// checkAnswers holds what is said of a task to the model.
func (h *history) checkAnswers(t *modelTask) {
	ctx := h.t.Context()
	listed := must.Get(h.Owner.Task(ctx, t.id))
	h.expect(listed.Allowed, t.allowed(), "the allowed actions in the list")
	h.expect(listed.Grants, t.issued, "the grants in the list")
	h.expect(listed.State == "open", t.grants[0].live(h.now), "the task is listed as open")

	trace := must.Get(h.Owner.Trace(ctx, zanjir.TraceQuery{Subject: t.id}))
	bought := map[string]uint64{}
	for _, target := range trace.Targets {
		if target.Decision == "allow" {
			bought[target.GrantID] += target.Count
		}
	}
	for _, g := range t.grants {
		h.expect(bought[g.id], g.bought, "the allowed actions of "+g.id+" in the trace")
	}
	for _, b := range collapse.New(trace, collapse.Focus{}).Steps {
		for _, group := range collapse.Groups(b.Children) {
			for _, member := range group {
				h.expect(member.Interest, group[0].Interest, "what is on a branch that is shown as another")
			}
		}
	}
}

// checkEvidence verifies a task's bundle, and then one in which a word has been changed.
func (h *history) checkEvidence(t *modelTask) {
	ctx := h.t.Context()
	keys := must.Get(evidence.ParseKeys(must.Get(h.Owner.SigningKeys(ctx)).Keys[0].Note))
	body := must.Get(h.Owner.Evidence(ctx, zanjir.EvidenceQuery{Task: t.id}))
	defer body.Close()
	bundle := must.Get(io.ReadAll(body))
	verdict, err := evidence.Verify(bytes.NewReader(bundle), evidence.Options{Keys: keys})
	h.expect(err, nil, "verifying the bundle")
	h.expect(verdict.Allowed, t.allowed(), "the allowed actions in the bundle")

	forged := bytes.Replace(bundle, []byte(purpose), []byte("another purpose"), 1)
	_, err = evidence.Verify(bytes.NewReader(forged), evidence.Options{Keys: keys})
	h.expect(err == nil, false, "a changed bundle verifies")
}
