package query_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

type feed struct {
	*testing.T
	*servertest.Server
}

func newFeed(t *testing.T) feed {
	t.Parallel()
	return feed{t, servertest.New(t, servertest.Upstream(t, nil))}
}

func (f feed) must(_ any, err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// seal spares a test the wait for the next one.
func (f feed) seal() {
	f.Node.Ledger().Flush()
	f.must(f.Owner.Checkpoint(f.Context()))
}

// read pages to the present, and returns the cursor there.
func (f feed) read(c *zanjir.Client, q zanjir.EventQuery) (all []zanjir.Event, next string) {
	f.Helper()
	for {
		page, err := c.Events(f.Context(), q)
		f.must(nil, err)
		if all, q.Cursor = append(all, page.Events...), page.Next; !page.More {
			return all, page.Next
		}
	}
}

func (f feed) refuses(c *zanjir.Client, cursor, code, detail string) {
	f.Helper()
	_, err := c.Events(f.Context(), zanjir.EventQuery{Cursor: cursor})
	if e, ok := errors.AsType[*zanjir.Error](err); !ok || e.Code != code || !strings.Contains(e.Detail, detail) {
		f.Errorf("cursor %q: got %v, want %s: %s", cursor, err, code, detail)
	}
}

func (f feed) prune(id string) {
	f.must(f.Owner.CloseTask(f.Context(), id))
	f.seal()
	s, err := f.Node.Ledger().LoadCopy(f.Context(), task.ID(id))
	f.must(nil, err)
	f.must(f.Owner.Prune(f.Context(), zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: id, Entries: s.Head.Seq}}}))
	f.seal()
}

func kinds(events []zanjir.Event, taskID string) string {
	var names []string
	for _, e := range events {
		if e.TaskID == taskID {
			names = append(names, e.Kind)
		}
	}
	return strings.Join(names, " ")
}

func TestTheFeedNamesWhatEachEntryConcerns(t *testing.T) {
	f := newFeed(t)
	root := f.Open("a.read", "b.read")
	child := f.Spawn(root, "reader", "a.read")
	f.Get(child.Token, "b/denied")
	f.Get(child.Token, "a/allowed")
	actions := f.Actions(zanjir.ActionQuery{})
	// Nothing is sealed for it: a page that reaches the present has waited.
	all, _ := f.read(f.Owner, zanjir.EventQuery{})
	if got := kinds(all, root.TaskID); got != "opened granted action action outcome" || !strings.HasPrefix(kinds(all, ""), "principal_set key_issued") {
		t.Fatalf("got %q, and of the system %q", got, kinds(all, ""))
	}
	events := slices.DeleteFunc(all, func(e zanjir.Event) bool { return e.TaskID == "" })
	for i, a := range actions {
		e := events[2+i]
		var body struct{ Scope, Target, Path string }
		f.must(nil, json.Unmarshal(e.Body, &body))
		got := fmt.Sprint(e.ActionID, e.Time, e.Principal, e.GrantID, e.Actor, e.ParentStep, e.Decision, body.Scope, body.Target, body.Path)
		if want := fmt.Sprint(a.ID, a.Time, a.Principal, a.GrantID, a.Actor, a.ParentStep, a.Decision, a.Scope, a.Target, a.Path); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if e := events[1]; e.GrantID != child.GrantID || e.ParentStep != root.StepID || e.Actor != "reader" || events[4].ActionID != actions[1].ID {
		t.Errorf("the grant is %+v, and the outcome %+v", e, events[4])
	}
}

func TestTheFeedIsTheSameWhateverThePagesAndTheStorage(t *testing.T) {
	f := newFeed(t)
	grants := []*zanjir.Issued{f.Open("a.read"), f.Open("a.read"), f.Open("a.read")}
	var live []zanjir.Event
	var cursor string
	for round := range 4 {
		for i := range 7 {
			f.Get(grants[i%(1+round%3)].Token, "a/x")
		}
		f.seal()
		var fresh []zanjir.Event
		fresh, cursor = f.read(f.Owner, zanjir.EventQuery{Cursor: cursor})
		live = append(live, fresh...)
		f.must(nil, f.Node.Store().Compact(t.Context(), round == 1))
	}
	f.Restart()
	f.seal()
	fresh, _ := f.read(f.Owner, zanjir.EventQuery{Cursor: cursor})
	live = append(live, fresh...)
	report, err := f.Owner.Fsck(t.Context(), zanjir.FsckRequest{})
	if f.must(nil, err); uint64(len(live)) != report.Entries {
		t.Errorf("the feed has %d entries, and the ledger %d", len(live), report.Entries)
	}
	for _, limit := range []int{1, 2, 7, 1000} {
		if again, _ := f.read(f.Owner, zanjir.EventQuery{Limit: limit}); !reflect.DeepEqual(again, live) {
			t.Errorf("in pages of %d it differs", limit)
		}
	}
}

func TestAMemberIsFedOnlyItsOwnTasks(t *testing.T) {
	f := newFeed(t)
	client := func(name, role string) *zanjir.Client {
		p, err := f.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: name, Role: role, Allow: []string{"a.read"}})
		f.must(nil, err)
		return f.Owner.As(p.Key)
	}
	member, auditor := client("user:ana", "member"), client("svc:siem", "auditor")
	_, cursor := f.read(member, zanjir.EventQuery{})
	own, err := member.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "own"})
	f.must(nil, err)
	other := f.Open("a.read")
	f.prune(f.Open().TaskID)
	if events, _ := f.read(member, zanjir.EventQuery{Cursor: cursor, Limit: 1}); len(events) != 1 || events[0].TaskID != own.TaskID {
		t.Errorf("the member got %+v", events)
	}
	if events, _ := f.read(auditor, zanjir.EventQuery{}); kinds(events, other.TaskID) != "opened" || kinds(events, "") == "" {
		t.Errorf("the auditor got %+v", events)
	}
	f.refuses(f.Owner.As(own.Token), "", "forbidden", "key")
}

func TestACursorFailsIfPruningTookWhatItHadNotRead(t *testing.T) {
	f := newFeed(t)
	early, late := f.Open("a.read"), f.Open("a.read")
	f.must(f.Owner.CloseTask(t.Context(), early.TaskID))
	f.seal()
	_, cursor := f.read(f.Owner, zanjir.EventQuery{})
	f.Get(late.Token, "a/unread")
	f.seal()
	f.prune(early.TaskID)
	if events, _ := f.read(f.Owner, zanjir.EventQuery{Cursor: cursor}); kinds(events, late.TaskID) != "action outcome" || kinds(events, "") != "task_pruned" {
		t.Errorf("after the pruning of a task that was read: %+v", events)
	}
	f.prune(late.TaskID)
	f.refuses(f.Owner, cursor, "conflict", late.TaskID+" was pruned before it was read")
	if events, _ := f.read(f.Owner, zanjir.EventQuery{Limit: 1}); kinds(events, late.TaskID) != "" || !strings.HasSuffix(kinds(events, ""), "task_pruned task_pruned") {
		t.Errorf("a new reader got %+v", events)
	}
}

func TestACursorOfAnotherHistoryFails(t *testing.T) {
	f := newFeed(t)
	other := feed{t, servertest.New(t, "")}
	f.seal()
	other.seal()
	_, cursor := f.read(f.Owner, zanjir.EventQuery{})
	f.refuses(other.Owner, cursor, "conflict", "not of this history")
	f.refuses(f.Owner, strings.Replace(cursor, "e1-", "e1-9", 1), "conflict", "not of this history")
	for _, bad := range []string{"x", cursor + " ", "e1--1-0-0-0", "e1-99999999999999999999-1-1-1"} {
		f.refuses(f.Owner, bad, "invalid_request", "pass next as it came")
	}
}
