package faults

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/task"
)

const fleet = "svc:fleet"

// A past is what a home holds before its server starts. It is written straight
// to the ledger, in large commits, since requests would take minutes.
type past struct {
	// large has made 300,000 calls to a tool proxy, and revoked is a child of it.
	large, revoked *zanjir.Issued
}

func (p *past) write(t *testing.T, dir home.Dir) {
	ctx := t.Context()
	s := got(server.Start(ctx, server.Options{Home: dir, Listen: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)}))
	defer func() { must.Do(t, s.Close()) }()
	owner := &zanjir.Client{URL: s.URL(), Credential: ownerKey(dir)}
	terms := zanjir.Terms{Actor: "agent", Allow: []string{"a.read", "proxy.call"}}
	p.large = got(owner.OpenTask(ctx, zanjir.TaskRequest{Purpose: "large", Terms: terms}))
	p.revoked = got(owner.As(p.large.Token).Spawn(ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "child"}}))
	got(owner.Revoke(ctx, zanjir.RevokeRequest{Subject: p.revoked.GrantID, Reason: "test"}))
	for range 300 {
		must.Do(t, s.Ledger().Append(ctx, task.ID(p.large.TaskID), func(w *ledger.Writer) error {
			for range 1000 {
				w.Fail(addCall(w))
			}
			return nil
		}))
	}
	got(s.Ledger().Snapshot(ctx, task.ID(p.large.TaskID)))

	got(owner.AddPrincipal(ctx, zanjir.PrincipalRequest{Name: fleet, Allow: []string{"*"}}))
	first := got(s.Authority().Open(ctx, identity.Caller{Principal: fleet, Role: identity.Member},
		zanjir.TaskRequest{Purpose: "one of many", Terms: terms}))
	opening := *got(s.Ledger().LoadCopy(ctx, task.ID(first.TaskID))).Task
	for range 40 {
		must.Do(t, s.Ledger().Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
			for range 500 {
				tx.Fail(got(tx.Task(task.NewID())).Add(new(opening)))
			}
			return nil
		}))
	}
}

func addCall(w *ledger.Writer) error {
	call := w.State.Head.Seq + 1
	hop := &task.Granted{Parent: task.Root, Step: task.Root, ForAction: call}
	hop.Terms = task.Terms{Actor: "proxy", Allow: []string{"a.read"}, Expires: w.Now.Add(time.Minute)}
	hop.Token = task.HashOf(fmt.Sprint(call))
	return errors.Join(
		w.Add(&task.Action{Grant: task.Root, Step: task.Root, Scope: "proxy.call", Target: "proxy.test", Method: "GET"}),
		w.Add(hop),
		w.Add(&task.Closed{Ending: task.Ending{Grant: call + 1, By: "gateway", Reason: "the call ended"}}),
	)
}
