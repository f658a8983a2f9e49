package notary_test

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// BenchmarkExportAndVerify streams a task of 100,000 actions, each with its
// outcome, from the real server into Verify. peak-MB is the most that the Go
// runtime held from the system meanwhile, for both of them together.
func BenchmarkExportAndVerify(b *testing.B) {
	const actions, batch = 100_000, 1000
	w := newWorld(b)
	root, keys := w.Open("cal.*"), w.keys()
	w.Spawn(root, "reader", "cal.read:calendar=team-*")
	for i := 0; i < actions; i += batch {
		if err := w.Node.Ledger().Append(b.Context(), task.ID(root.TaskID), func(w *ledger.Writer) (err error) {
			for j := i; j < i+batch && err == nil; j++ {
				name := fmt.Sprint("team-", j)
				a := &task.Action{Grant: 2, Step: 2, Target: "cal.example", Scope: "cal.read", Credential: "calendar-token", Catalog: "0123456789ab",
					Method: "GET", Path: "/" + name, Fields: permission.Fields{permission.Text("calendar", name)}}
				if err = w.Add(a); err == nil {
					err = w.Add(&task.Outcome{Action: w.State.Head.Seq, Status: 200, Received: uint64(j), MS: 41})
				}
			}
			return err
		}); err != nil {
			b.Fatal(err)
		}
	}
	if err := w.Node.Store().Compact(b.Context(), true); err != nil {
		b.Fatal(err)
	}
	peak := watchMemory()
	for b.Loop() {
		bundle := must.Get(w.Owner.Evidence(b.Context(), zanjir.EvidenceQuery{Task: root.TaskID}))
		if v := must.Get(evidence.Verify(bundle, evidence.Options{Keys: keys})); v.Allowed != actions {
			b.Fatal(v)
		}
		bundle.Close()
	}
	b.ReportMetric(float64(peak())/1e6, "peak-MB")
}

func watchMemory() (stop func() uint64) {
	debug.FreeOSMemory()
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	var peak uint64
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ; {
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	})
	return func() uint64 { close(done); watching.Wait(); return peak }
}
