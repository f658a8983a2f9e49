package query_test

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// addWorkers gives a task closed workers, each with two steps that read. The step of one late worker writes.
func addWorkers(t *testing.T, s *servertest.Server, id string, workers int) {
	must.Do(t, s.Node.Ledger().Append(t.Context(), task.ID(id), func(w *ledger.Writer) error {
		for i := range workers {
			terms := task.Terms{Actor: fmt.Sprint("worker-", i), Allow: []string{"a.read"}, Expires: w.Now.Add(time.Minute)}
			w.Fail(w.Add(&task.Granted{Terms: terms, Parent: task.Root, Step: task.Root}))
			worker := w.State.Head.Seq
			for page := range 2 {
				w.Fail(w.Add(&task.StepDeclared{Grant: worker, Parent: worker, Name: fmt.Sprint("page ", page)}))
				w.Fail(w.Add(&task.Action{
					Grant: worker, Step: w.State.Head.Seq, Scope: "a.read", Target: "a.test", Node: "n",
					Writes: i == workers-7 && page == 1,
				}))
				w.Fail(w.Add(&task.Outcome{Action: w.State.Head.Seq, Grant: worker, Usage: task.Usage{InputTokens: 3}}))
			}
			w.Fail(w.Add(&task.Closed{Ending: task.Ending{Grant: worker}}))
		}
		return nil
	}))
}

func TestALargeTask(t *testing.T) {
	const workers = 3500
	s := servertest.New(t, servertest.Upstream(t, nil))
	id := s.Open("a.read", "b.read").TaskID
	addWorkers(t, s, id, workers)

	t.Run("is drawn the same with its twins pooled", func(t *testing.T) {
		var whole, brief bytes.Buffer
		trace := must.Get(s.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: id}))
		pooled := must.Get(s.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: id, Brief: true}))
		must.Do(t, render.FromTrace(trace, false).Write(&whole, render.Formats[0]))
		must.Do(t, render.FromTrace(pooled, false).Write(&brief, render.Formats[0]))
		if len(trace.Steps) != 1+3*workers || len(pooled.Steps) > 1000 || whole.String() != brief.String() {
			t.Errorf("%d steps give\n%s\nand %d give\n%s", len(trace.Steps), &whole, len(pooled.Steps), &brief)
		}
	})

	t.Run("has every action in its graph", func(t *testing.T) {
		reader := query.New(s.Node.Ledger(), nil)
		v, _, err := reader.Inspect(t.Context(), identity.Caller{Role: identity.Admin}, id)
		must.Do(t, err)
		graph := must.Get(reader.Graph(t.Context(), v, query.GraphQuery{}))
		var grants uint64
		for _, n := range graph.Top.Children {
			grants += n.Count
		}
		if all := graph.Targets[0]; all.Allowed != 2*workers || all.Writes != 1 || grants != workers {
			t.Errorf("it has %d grants, and %+v", grants, all)
		}
	})

	t.Run("has each chain on one page, even one that is new", func(t *testing.T) {
		seen := map[string]int{}
		for q := (zanjir.WhyQuery{Target: "a.test", Page: zanjir.Page{Limit: 1000}}); len(seen) == 0 || q.Cursor != ""; {
			page := must.Get(s.Owner.Why(t.Context(), q))
			if q.Cursor == "" {
				addWorkers(t, s, id, 1)
			}
			for _, chain := range page.Chains {
				seen[chain.Steps[len(chain.Steps)-1].ID]++
			}
			q.Cursor = page.Next
		}
		maps.DeleteFunc(seen, func(_ string, times int) bool { return times != 1 })
		if len(seen) != 2*workers+2 {
			t.Errorf("%d chains come once", len(seen))
		}
	})

	t.Run("is listed after a restart without being loaded", func(t *testing.T) {
		must.Get(s.Node.Ledger().Snapshot(t.Context(), task.ID(id)))
		addWorkers(t, s, id, 2)
		must.Get(s.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: id, Reason: "test"}))
		before := must.Get(s.Owner.Tasks(t.Context(), zanjir.TaskQuery{}))
		s.Restart()
		outline := must.Get(s.Node.Ledger().LoadOutline(t.Context(), task.ID(id)))
		after := must.Get(s.Owner.Tasks(t.Context(), zanjir.TaskQuery{}))
		if len(outline.Packed) != 1 || !reflect.DeepEqual(after, before) || after.Tasks[0].End == nil {
			t.Errorf("with %d steps loaded it is %+v, and it was %+v", len(outline.Packed), after, before)
		}
	})
}

func TestAQuestionThatWaitsForMemoryAnswersFromAfterTheWait(t *testing.T) {
	s := servertest.New(t, servertest.Upstream(t, nil))
	id := s.Open("a.read", "web.read").TaskID
	addWorkers(t, s, id, 600)
	ctx := query.WithAccount(t.Context(), func(int64) error {
		_, err := s.Owner.CloseTask(t.Context(), id)
		return err
	})
	state := must.Get(query.New(s.Node.Ledger(), nil).Load(ctx, identity.Caller{Role: identity.Auditor}, task.ID(id)))
	if how := state.Summary().How; how != "closed" {
		t.Errorf("the task has ended as %q", how)
	}
}
