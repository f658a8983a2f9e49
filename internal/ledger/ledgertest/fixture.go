package ledgertest

import (
	"cmp"
	"context"
	"reflect"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/task"
)

type fixture struct {
	*testing.T
	ctx    context.Context
	open   func() ledger.Store
	faults Faults
	store  ledger.Store
	ledger *ledger.Ledger
	log    *merkle.Log
}

func (f *fixture) start() {
	f.store = f.faults.Wrap(f.open())
	f.ledger = ledger.New(f.store, ledger.Options{})
	f.log = merkle.New(f.ledger.Reader)
}

func (f *fixture) restart() {
	f.must(f.ledger.Close())
	f.start()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (f *fixture) load(id task.ID) *task.State {
	f.Helper()
	s, err := f.ledger.LoadCopy(f.ctx, id)
	f.must(err)
	return s
}

func (f *fixture) openTask(o *task.Opened) task.ID {
	f.Helper()
	id := task.NewID()
	f.must(f.ledger.Transact(f.ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		w, err := tx.Task(id)
		if err != nil {
			return err
		}
		o.Principal = cmp.Or(o.Principal, "svc:test")
		o.Ceiling = []string{"*"}
		o.Allow = []string{"web.read"}
		o.Expires = w.Now.Add(time.Hour)
		return w.Add(o)
	}))
	return id
}

// Action returns a web.read by a task's root grant.
func Action(target string) *task.Action {
	return &task.Action{Grant: task.Root, Step: task.Root, Scope: "web.read", Target: target, Method: "GET", Path: "/"}
}

// Sign is a merkle.Signer that needs no key.
func Sign(_ context.Context, tree tlog.Tree) ([]byte, error) {
	return tlog.FormatTree(tree), nil
}
