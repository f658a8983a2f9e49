package postgres_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/task"
)

func open(t *testing.T, url string) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url)
	must.Do(t, err)
	t.Cleanup(func() { must.Do(t, s.Close()) })
	return s
}

func start(t *testing.T, url string) *ledger.Ledger { return startOn(t, open(t, url)) }

func startOn(t *testing.T, store ledger.Store) *ledger.Ledger {
	l := ledger.New(store, ledger.Options{})
	t.Cleanup(func() { must.Do(t, l.Close()) })
	return l
}

// openTasks opens n tasks in one commit.
func openTasks(t *testing.T, l *ledger.Ledger, n int) (ids []task.ID) {
	for range n {
		ids = append(ids, task.NewID())
	}
	addToEach(t, l, ids, func() task.Body {
		return &task.Opened{Principal: "svc:test", Ceiling: []string{"*"}, Terms: task.Terms{Allow: []string{"web.read"}, Expires: l.Now().Add(time.Hour)}}
	})
	return ids
}

func addToEach(t *testing.T, l *ledger.Ledger, ids []task.ID, body func() task.Body) {
	t.Helper()
	must.Do(t, l.Transact(t.Context(), func(tx *ledger.Tx, _ *ledger.Writer) error {
		must.Do(t, tx.Lock(ids...))
		for _, id := range ids {
			w, err := tx.Task(id)
			must.Do(t, err)
			must.Do(t, w.Add(body()))
		}
		return nil
	}))
}

func action() task.Body { return ledgertest.Action("host") }

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	ledgertest.Conformance(t, func(t *testing.T) func() ledger.Store {
		url := pgtest.Database(t)
		return func() ledger.Store { return open(t, url) }
	})
}

func TestRoundTripsDoNotGrowWithTheTasksInACommit(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	relay := pgtest.NewRelay(t, url)
	near, other := start(t, relay.URL), start(t, url)
	ids := openTasks(t, near, 40)
	// The least of several tries leaves out the pulse, and the preparing of statements.
	trips := func(before, measured func()) int64 {
		least := int64(1000)
		for range 10 {
			before()
			began := relay.Sends()
			measured()
			least = min(least, relay.Sends()-began)
		}
		return least
	}
	if got := trips(func() {}, func() {
		must.Do(t, near.Append(t.Context(), ids[0], func(w *ledger.Writer) error { return w.Add(action()) }))
	}); got != 2 {
		t.Errorf("an append took %d round trips", got)
	}
	// One more is for the system's lock, and one to catch up with all the tasks.
	if got := trips(func() { addToEach(t, other, ids, action) }, func() { addToEach(t, near, ids, action) }); got != 4 {
		t.Errorf("a transaction on tasks that another node had moved took %d round trips", got)
	}
}

func TestFindPagesThroughSegmentsWhileTheJournalIsCompacted(t *testing.T) {
	t.Parallel()
	store := open(t, pgtest.Database(t))
	l := startOn(t, store)
	ids := openTasks(t, l, 15)
	const compactions = 10
	for range compactions {
		addToEach(t, l, ids, action)
		must.Do(t, store.Compact(t.Context(), true))
	}
	addToEach(t, l, ids, action)
	for _, filter := range []ledger.RunFilter{{Target: "host"}, {Task: ids[0]}} {
		reached := map[task.ID]task.Ref{}
		filter.Until = task.Forever
		for run, err := range store.Find(t.Context(), filter) {
			must.Do(t, errors.Join(err, store.Compact(t.Context(), len(reached) == 0)))
			if run.First != reached[run.Task]+1 {
				t.Fatalf("entry %d came after %d", run.First, reached[run.Task])
			}
			reached[run.Task] = run.Last
		}
		for id, last := range reached {
			if s, err := l.LoadCopy(t.Context(), id); err != nil || s.Head.Seq != last || filter.Task == "" && len(reached) != len(ids) {
				t.Errorf("%+v: found %v (%v)", filter, reached, err)
			}
		}
		addToEach(t, l, ids, action)
	}
}

// A slowClock is the database's too, since a node that alone is behind takes the database's time.
type slowClock struct {
	ledger.Cluster
	behind time.Duration
}

func (c slowClock) Now() time.Time { return time.Now().Add(-c.behind) }

type storeWithClock struct {
	ledger.Store
	clock slowClock
}

func (s storeWithClock) Cluster() ledger.Cluster { return s.clock }

func TestFindSeesWhatASlowClockWroteLater(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	var opened []task.ID
	for _, behind := range []time.Duration{time.Hour, 0, 3 * time.Hour, 2 * time.Hour} {
		store := open(t, url)
		clock := slowClock{store.Cluster(), behind}
		l := ledger.New(storeWithClock{store, clock}, ledger.Options{Now: clock.Now})
		opened = append(opened, openTasks(t, l, 1)...)
		must.Do(t, errors.Join(store.Compact(t.Context(), true), l.Close()))
	}
	store, inOrder := open(t, url), []task.ID{opened[2], opened[3], opened[0], opened[1]}
	for i := range inOrder {
		var found []task.ID
		for run, err := range store.Find(t.Context(), ledger.RunFilter{Since: task.At(time.Now().Add(time.Duration(2*i-7) * time.Hour / 2)), Until: task.Forever}) {
			must.Do(t, err)
			found = append(found, run.Task)
		}
		if !slices.Equal(found, inOrder[i:]) {
			t.Errorf("found %v, want %v", found, inOrder[i:])
		}
	}
}

func TestCheckFindsWhatReadsWouldNot(t *testing.T) {
	t.Parallel()
	for statement, want := range map[string]string{
		`UPDATE postings SET to_time = 0`:                     "an index row",
		`UPDATE compactions SET to_time = 0`:                  "an index row",
		`DELETE FROM heads WHERE task <> 'sys'`:               "has no head",
		`DELETE FROM journal`:                                 "not where its entries end",
		`UPDATE heads SET moved = false`:                      "never be sealed",
		`UPDATE journal SET from_time = 0 WHERE last_seq = 3`: "out of place",
	} {
		url := pgtest.Database(t)
		store := open(t, url)
		l := startOn(t, store)
		ids := openTasks(t, l, 1)
		must.Do(t, store.Compact(t.Context(), true))
		addToEach(t, l, ids, action)
		addToEach(t, l, ids, action)
		must.Do(t, store.Check(t.Context()))
		must.Do(t, pgtest.Exec(t.Context(), url, `SET search_path = zanjir; `+statement))
		wantError(t, store.Check(t.Context()), want)
	}
}
