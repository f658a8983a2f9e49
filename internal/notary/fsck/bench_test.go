package fsck_test

import (
	"fmt"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// BenchmarkUpkeep reads a ledger of 200 tasks, each with 1,000 actions on 5 of 50 hosts.
func BenchmarkUpkeep(b *testing.B) {
	s := servertest.New(b, "")
	for i := range 200 {
		must.Do(b, s.Node.Ledger().Append(b.Context(), task.ID(s.Open("web.read").TaskID), func(w *ledger.Writer) (err error) {
			for j := 0; j < 1000 && err == nil; j++ {
				action := ledgertest.Action(fmt.Sprintf("h%d.test", (i+j%5)%50))
				action.Path = fmt.Sprint("/items/", i*j)
				err = w.Add(action)
			}
			return err
		}))
	}
	must.Do(b, s.Node.Store().Compact(b.Context(), true))
	for name, read := range map[string]func(*testing.B){
		"fsck": func(b *testing.B) {
			_, err := s.Owner.Fsck(b.Context(), zanjir.FsckRequest{})
			must.Do(b, err)
		},
		"backup": func(b *testing.B) {
			backup, err := s.Owner.Backup(b.Context())
			must.Do(b, err)
			must.Do(b, backup.Close())
		},
		"events": func(b *testing.B) {
			for page := (&zanjir.Events{More: true}); page.More; {
				var err error
				page, err = s.Owner.Events(b.Context(), zanjir.EventQuery{Cursor: page.Next, Limit: 1000})
				must.Do(b, err)
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				read(b)
			}
			b.ReportMetric(200_000*float64(b.N)/b.Elapsed().Seconds(), "entries/s")
		})
	}
}
