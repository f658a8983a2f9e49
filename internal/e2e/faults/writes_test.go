package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// A scene has something for each kind of write to change.
type scene struct {
	*servertest.Server
	ctx                context.Context
	root, child, ended *zanjir.Issued
	key, approval      string
}

func newScene(t *testing.T, upstream http.HandlerFunc) *scene {
	s := &scene{Server: servertest.New(t, servertest.Upstream(t, upstream)+"approval_wait: 1ms\n"), ctx: t.Context()}
	got(s.Owner.SetSecret(s.ctx, "b-token", "first-value"))
	s.key = got(s.Owner.AddPrincipal(s.ctx, zanjir.PrincipalRequest{Name: "svc:bot", Allow: []string{"*"}})).Key
	s.root, s.ended = got(s.resume()), s.Open()
	s.child = s.Spawn(s.root, "child", "a.read:name=x")
	got(s.Owner.CloseTask(s.ctx, s.ended.TaskID))
	s.Get(s.root.Token, "b/asked")
	s.approval = got(s.Owner.Approvals(s.ctx, zanjir.ApprovalQuery{})).Approvals[0].ID
	got(s.Owner.Checkpoint(s.ctx))
	return s
}

func (s *scene) resume() (*zanjir.Issued, error) {
	return s.Owner.As(s.key).OpenTask(s.ctx, zanjir.TaskRequest{Purpose: "scene", Resume: "scene", Terms: zanjir.Terms{Allow: []string{"a.read"}, Ask: []string{"b.read"}}})
}

func (s *scene) request(token, path string) (any, error) {
	resp := got(servertest.Get(s.ctx, s.Owner.HTTP, s.URL, token, path))
	return nil, zanjir.ResponseError(resp)
}

func (s *scene) revoke(subject string) (any, error) {
	return s.Owner.Revoke(s.ctx, zanjir.RevokeRequest{Subject: subject, Reason: "test"})
}

func (s *scene) rotate(key string) (any, error) {
	return s.Owner.Rotate(s.ctx, key, zanjir.RotationRequest{})
}

var writes = map[string]func(s *scene) (any, error){
	"open":   func(s *scene) (any, error) { return s.Owner.OpenTask(s.ctx, zanjir.TaskRequest{Purpose: "new"}) },
	"resume": func(s *scene) (any, error) { return s.resume() },
	"spawn": func(s *scene) (any, error) {
		return s.Owner.As(s.root.Token).Spawn(s.ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "new"}})
	},
	"refused spawn": func(s *scene) (any, error) {
		return s.Owner.As(s.child.Token).Spawn(s.ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "wider", Allow: []string{"b.read"}}})
	},
	"step": func(s *scene) (any, error) {
		return s.Owner.As(s.root.Token).Step(s.ctx, zanjir.StepRequest{Name: "new"})
	},
	"allow": func(s *scene) (any, error) { return s.request(s.child.Token, "a/x") },
	"deny":  func(s *scene) (any, error) { return s.request(s.child.Token, "a/y") },
	"ask":   func(s *scene) (any, error) { return s.request(s.root.Token, "b/new") },
	"approve": func(s *scene) (any, error) {
		return s.Owner.Answer(s.ctx, s.approval, zanjir.ApprovalAnswer{Approve: true})
	},
	"close":            func(s *scene) (any, error) { return s.Owner.CloseTask(s.ctx, s.root.TaskID) },
	"suspend":          func(s *scene) (any, error) { return s.Owner.CloseGrant(s.ctx, s.root.GrantID) },
	"revoke grant":     func(s *scene) (any, error) { return s.revoke(s.child.GrantID) },
	"revoke task":      func(s *scene) (any, error) { return s.revoke(s.root.TaskID) },
	"revoke principal": func(s *scene) (any, error) { return s.revoke("svc:bot") },
	"add principal": func(s *scene) (any, error) {
		return s.Owner.AddPrincipal(s.ctx, zanjir.PrincipalRequest{Name: "svc:new"})
	},
	"lower ceiling": func(s *scene) (any, error) {
		return s.Owner.SetPrincipal(s.ctx, "svc:bot", zanjir.PrincipalChange{Allow: &[]string{}})
	},
	"rotate key": func(s *scene) (any, error) { return s.Owner.RotateKey(s.ctx, "svc:bot", zanjir.KeyRotation{}) },
	"rotate owner key": func(s *scene) (any, error) {
		return s.Owner.RotateKey(s.ctx, got(s.Owner.Self(s.ctx)).Principal, zanjir.KeyRotation{})
	},
	"set secret":     func(s *scene) (any, error) { return s.Owner.SetSecret(s.ctx, "b-token", "second-value") },
	"remove secret":  func(s *scene) (any, error) { return s.Owner.RemoveSecret(s.ctx, "b-token") },
	"rotate master":  func(s *scene) (any, error) { return s.rotate("master") },
	"rotate signing": func(s *scene) (any, error) { return s.rotate("signing") },
	"rotate ca":      func(s *scene) (any, error) { return s.rotate("ca") },
	"prune": func(s *scene) (any, error) {
		return s.Owner.Prune(s.ctx, zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: s.ended.TaskID, Entries: 2}}})
	},
}

// entries counts all that were ever stored.
func (s *scene) entries() (n uint64) {
	l := s.Node.Ledger()
	ids := []task.ID{task.SystemID}
	for summary, err := range l.Tasks(s.ctx, ledger.TaskFilter{}) {
		ids = append(ids, got(summary, err).ID)
	}
	for _, head := range got(l.Heads(s.ctx, ids)) {
		n += head.Seq
	}
	return n
}

// beliefs is what the server answers from its memory and its caches.
func (s *scene) beliefs() string {
	var text strings.Builder
	for _, credential := range []string{s.key, s.root.Token, s.child.Token, s.ended.Token} {
		self, err := s.Owner.As(credential).Self(s.ctx)
		fmt.Fprintln(&text, string(got(json.Marshal(self))), err)
	}
	fmt.Fprintln(&text, s.Node.Environment().CA, got(s.Owner.SigningKeys(s.ctx)))
	return text.String()
}

func TestEachKindOfWriteFailsBothWays(t *testing.T) {
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int64
			s := newScene(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) })
			for _, fault := range []ledgertest.Fault{ledgertest.Lost, ledgertest.Stored} {
				entries, beliefs := s.entries(), s.beliefs()
				s.Faults.Set(fault)
				_, err := write(s)
				s.Faults.Set(ledgertest.None)
				if !strings.HasPrefix(fmt.Sprint(err), "ledger_unavailable") || calls.Load() > 0 {
					t.Errorf("fault %d: got %v, and %d calls upstream", fault, err, calls.Load())
				}
				if stored := s.entries() > entries; stored != (fault == ledgertest.Stored) || !stored && s.beliefs() != beliefs {
					t.Errorf("fault %d: stored is %v, and the server went from\n%sto\n%s", fault, stored, beliefs, s.beliefs())
				}
			}
			// What the server believes now must be what the disk says.
			beliefs := s.beliefs()
			if s.Restart(); s.beliefs() != beliefs {
				t.Errorf("it believed\n%sand after a restart\n%s", beliefs, s.beliefs())
			}
			if _, err := s.Owner.Self(s.ctx); err != nil {
				t.Errorf("the owner is locked out: %v", err)
			}
		})
	}
}

// Nobody waits for these, so what counts is that the next try builds on what the disk has.
func TestWritesInTheBackgroundFailBothWays(t *testing.T) {
	for _, fault := range []ledgertest.Fault{ledgertest.Lost, ledgertest.Stored} {
		var s *scene
		s = newScene(t, func(http.ResponseWriter, *http.Request) { s.Faults.Set(fault) })
		first := got(s.Owner.Checkpoint(s.ctx))
		got(s.request(s.child.Token, "a/x"))
		s.Node.Ledger().Flush()
		_, _ = s.Owner.Checkpoint(s.ctx)
		if _, err := s.Node.Ledger().Snapshot(s.ctx, task.ID(s.root.TaskID)); err == nil {
			t.Errorf("fault %d: the snapshot did not fail", fault)
		}
		s.Faults.Set(ledgertest.None)
		if a := s.Actions(zanjir.ActionQuery{Decision: "allow"}); len(a) != 1 || (a[0].Outcome != nil) != (fault == ledgertest.Stored) {
			t.Errorf("fault %d: the record is %+v", fault, a)
		}
		s.Open()
		for _, c := range []*zanjir.Checkpoint{first, got(s.Owner.Checkpoint(s.ctx))} {
			if report := got(s.Owner.Fsck(s.ctx, zanjir.FsckRequest{Checkpoint: c.Note})); len(report.Problems) > 0 {
				t.Errorf("fault %d: %q", fault, report.Problems)
			}
		}
	}
}
