package authority_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

func TestRevokingEndsASubtreeAndNothingElse(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.*", "mail.*")
	child, sibling := w.Spawn(root, "child", "repo.read", "mail.stream"), w.Spawn(root, "sibling", "mail.*")
	grandchild, done := w.Spawn(child, "grandchild", "mail.stream"), w.Spawn(child, "done")
	must.Get(w.Owner.As(done.Token).CloseGrant(t.Context(), done.GrantID))
	cut, spared := w.stream(grandchild.Token), w.stream(sibling.Token)

	dry := must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: child.GrantID, DryRun: true}))
	equal(t, "grants in a dry run", dry.Grants, 2)
	w.want("", w.send(child.Token, "GET /repo/api"))
	w.want("invalid_request", errOf(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: child.GrantID})), "reason")

	equal(t, "grants ended", must.Get(w.revoke(w.Owner.As(root.Token), child.GrantID)).Grants, 2)
	if !<-cut {
		t.Error("the cut stream looked complete")
	}
	equal(t, "grants ended the second time", must.Get(w.revoke(w.Owner, child.GrantID)).Grants, 0)
	w.want("", w.send(sibling.Token, "GET /mail/send"))
	equal(t, "the sibling's stream has ended", len(spared), 0)
	for range 2 {
		w.want("revoked", w.send(grandchild.Token, "GET /mail/stream"), child.GrantID)
		w.want("revoked", errOf(w.spawn(grandchild, allow())))
		w.want("revoked", errOf(w.Owner.As(child.Token).Step(t.Context(), zanjir.StepRequest{Name: "x"})))
		w.want("closed", w.send(done.Token, "GET /repo/api"))
		w.want("", w.send(root.Token, "GET /repo/api"))
		w.Restart()
	}
}

func TestWhoMayEndWhat(t *testing.T) {
	w := newWorld(t)
	ana := w.principal("user:ana", "", "repo.*")
	callers := map[string]*zanjir.Client{
		"itself": ana, "member": w.principal("user:member", "member"),
		"auditor": w.principal("user:auditor", "auditor"), "responder": w.principal("user:responder", "responder"),
	}
	for caller, want := range map[string][2]string{
		"itself": {}, "responder": {}, "parent": {}, "member": {"not_found", "not_found"}, "auditor": {"forbidden", "forbidden"},
		"holder": {"forbidden", ""}, "child": {"forbidden", "forbidden"}, "sibling": {"forbidden", "forbidden"},
		"stranger": {"forbidden", "forbidden"}, "dead": {"forbidden", "forbidden"},
	} {
		for i := range want {
			root := must.Get(w.open(ana, allow("repo.*")))
			subject, dead := w.Spawn(root, "subject", "repo.read"), w.Spawn(root, "dead")
			must.Get(w.revoke(ana, dead.GrantID))
			for name, g := range map[string]*zanjir.Issued{"parent": root, "holder": subject, "child": w.Spawn(subject, "c"), "sibling": w.Spawn(root, "s"), "stranger": w.Open(), "dead": dead} {
				callers[name] = ana.As(g.Token)
			}
			var err error
			if i == 0 {
				_, err = w.revoke(callers[caller], subject.GrantID)
			} else {
				_, err = callers[caller].CloseGrant(t.Context(), subject.GrantID)
			}
			equal(t, fmt.Sprint(caller, " ", i), code(err), want[i])
			equal(t, caller+": it still acts", w.send(subject.Token, "GET /repo/api") == nil, want[i] != "")
		}
	}
	w.want("forbidden", errOf(w.revoke(callers["auditor"], "user:ana")))
	w.want("forbidden", errOf(w.revoke(callers["parent"], "user:ana")))
}

func TestRevokingAPrincipal(t *testing.T) {
	w := newWorld(t)
	agent := w.principal("svc:agent", "", "*")
	first, bystander := must.Get(w.open(agent, allow("mail.*"))), w.Open("mail.*")
	cut := w.stream(w.Spawn(first, "child", "mail.stream").Token)

	// Whichever side of the revocation an opening falls on, it must not leave a live task.
	var openers sync.WaitGroup
	opened := make(chan *zanjir.Issued, 160)
	for range 8 {
		openers.Go(func() {
			for range 20 {
				if root, err := w.open(agent, allow("mail.*")); err == nil {
					opened <- root
				}
			}
		})
	}
	tasks := []*zanjir.Issued{first, <-opened}
	ended := must.Get(w.revoke(w.Owner, "svc:agent"))
	openers.Wait()
	for close(opened); len(opened) > 0; {
		tasks = append(tasks, <-opened)
	}
	<-cut
	equal(t, "grants ended", ended.Grants, len(tasks)+1)
	w.Restart()
	agent.URL = w.URL
	w.want("revoked", errOf(w.open(agent, allow())), "principal enable")
	w.want("revoked", errOf(agent.Tasks(t.Context(), zanjir.TaskQuery{})))
	enabled := must.Get(w.Owner.EnablePrincipal(t.Context(), "svc:agent"))
	w.want("unauthenticated", errOf(w.open(agent, allow())))
	must.Get(w.open(agent.As(enabled.Key), allow()))
	for _, root := range tasks {
		w.want("revoked", w.send(root.Token, "GET /mail/send"))
	}
	w.want("", w.send(bystander.Token, "GET /mail/send"))
}

// Each request carries a number that is drawn before it is sent. So one that
// reaches the upstream with a number past the revocation's was sent after it.
func TestRevocationIsExactUnderLoad(t *testing.T) {
	w := newWorld(t)
	for round := range 3 {
		root := w.Open("repo.*", "mail.*")
		subtree := w.Spawn(root, "subtree", "repo.*")
		var clock, allowed, spawnedLate atomic.Int64
		var revokedAt atomic.Int64
		warm := make(chan struct{})
		var clients sync.WaitGroup
		for range 64 {
			clients.Go(func() {
				mine := subtree
				for i, after := 0, 0; after < 3 && i < 5000; i++ {
					late := revokedAt.Load() != 0
					if late {
						after++
					}
					if i%4 == 0 || late {
						if child, err := w.spawn(mine, zanjir.Terms{Profile: "twin"}); err == nil && late {
							spawnedLate.Add(1)
						} else if err == nil {
							mine = child
						}
					}
					if w.send(mine.Token, "GET /repo/api", "X-Sent", fmt.Sprint(clock.Add(1))) == nil && allowed.Add(1) == int64(200+100*round) {
						close(warm)
					}
				}
			})
		}
		<-warm
		must.Get(w.revoke(w.Owner, subtree.GrantID))
		revokedAt.Store(clock.Add(1))
		clients.Wait()

		equal(t, "spawns after the revocation", spawnedLate.Load(), 0)
		for _, r := range w.seen() {
			if sent := must.Get(strconv.ParseInt(r.Header.Get("X-Sent"), 10, 64)); sent > revokedAt.Load() {
				t.Fatalf("request %d reached the upstream after the revocation at %d", sent, revokedAt.Load())
			}
		}
		revoked, denials := false, 0
		for raw, err := range w.Node.Ledger().Entries(t.Context(), task.ID(root.TaskID), 0) {
			switch e := must.Get(must.Get(raw, err).Decode()); b := e.Body.(type) {
			case *task.Revoked:
				revoked = true
			case *task.Granted:
				equal(t, "a grant follows the revocation", revoked, false)
			case *task.Action:
				if equal(t, "denied exactly when after the revocation", !b.Allowed(), revoked); revoked {
					denials++
				}
			}
		}
		if denials == 0 {
			t.Error("nothing was tried after the revocation")
		}
		w.mu.Lock()
		w.received = nil
		w.mu.Unlock()
	}
}

func TestRevokingFiftyThousandGrantsIsOneEntry(t *testing.T) {
	w := newWorld(t)
	root, l := w.Open("repo.*"), w.Node.Ledger()
	id := task.ID(root.TaskID)
	w.want("", l.Append(t.Context(), id, func(lw *ledger.Writer) error {
		for i := range task.Ref(49_998) {
			parent := 1 + i/40
			terms := task.Terms{Actor: "worker", Allow: []string{"repo.read"}, Expires: lw.Now.Add(time.Minute * 30), Token: task.HashOf(fmt.Sprint(i))}
			if err := lw.Add(&task.Granted{Terms: terms, Parent: parent, Step: parent, FullAuthority: "test"}); err != nil {
				return err
			}
		}
		return nil
	}))
	busy := w.Spawn(root, "busy", "repo.read")
	w.want("", w.send(busy.Token, "GET /repo/api"))
	last := make(chan error)
	go func() {
		var err error
		for i := 0; err == nil && i < 100_000; i++ {
			err = w.send(busy.Token, "GET /repo/api")
		}
		last <- err
	}()
	equal(t, "grants ended", must.Get(w.revoke(w.Owner, root.TaskID)).Grants, 50_000)
	w.want("revoked", <-last)
	w.want("revoked", w.send(busy.Token, "GET /repo/api"))

	trace := w.trace(root.TaskID)
	equal(t, "grants in the trace", len(trace.Grants), 50_000)
	for _, g := range trace.Grants {
		if g.State != "revoked" || *g.End != *trace.Tasks[0].End {
			t.Fatalf("%+v does not name the revocation %+v", g, trace.Tasks[0].End)
		}
	}
}

func TestAKeyLeadsAResponderToItsPrincipal(t *testing.T) {
	w := newWorld(t)
	member := w.principal("svc:leaky", "", "repo.read")
	r := zanjir.RevokeRequest{Subject: member.Credential, Reason: "it leaked"}
	if _, err := w.Owner.Revoke(t.Context(), r); err == nil || !strings.Contains(err.Error(), "`zanjir revoke svc:leaky`") {
		t.Errorf("an admin is told %v", err)
	}
	if _, err := w.principal("svc:other", "", "repo.read").Revoke(t.Context(), r); err == nil || strings.Contains(err.Error(), "leaky") {
		t.Errorf("a member is told %v", err)
	}
}
