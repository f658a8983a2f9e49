package authority

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

const maxLabels = 64

// Open opens a task for a principal, or resumes the one with the same resume name.
func (a *Authority) Open(ctx context.Context, c identity.Caller, r zanjir.TaskRequest) (*zanjir.Issued, error) {
	if c.Holder != nil {
		return nil, refusal.New(refusal.Forbidden, "a grant cannot open a task: delegate with `zanjir spawn` or POST /v1/grants")
	}
	if err := a.ledger.CheckClock(); err != nil {
		return nil, err
	}
	cat := a.config()
	d, err := expand(cat, r.Terms, nil)
	if err != nil {
		return nil, err
	}
	if d.ttl > cat.Limits.Life {
		return nil, refusal.New(refusal.TooLarge, "the limit on a task's life is %s: give a shorter ttl, or raise limits.task_life", timespan.Format(cat.Limits.Life))
	}
	o, err := opening(d, r)
	if err != nil {
		return nil, err
	}
	a.preload(ctx, c.Principal, o.Resume)
	var answer *zanjir.Issued
	// The system's lock keeps this from overlapping the principal's revocation.
	err = a.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		p, err := principal(system, c.Principal)
		if err != nil {
			return err
		} else if p.Disabled {
			return identity.Disabled(p)
		}
		if err := a.vouch(o, c, p); err != nil {
			return err
		}
		if o.Resume != "" {
			for earlier, err := range a.ledger.Tasks(ctx, ledger.TaskFilter{Principal: p.Name, Resume: o.Resume}) {
				if err == nil {
					answer, err = a.resume(tx, earlier, d, o)
				}
				return err
			}
		}
		w, err := tx.Task(task.NewID())
		if err != nil {
			return err
		}
		var token string
		token, o.Token = w.State.ID.NewToken()
		o.Expires = w.Now.Add(d.ttl)
		if err := w.Add(o); err != nil {
			return err
		}
		answer = issued(w.State, task.Root, token)
		return nil
	})
	return answer, err
}

// preload brings a task that is to be resumed into memory, where nobody waits for that.
func (a *Authority) preload(ctx context.Context, principal, resume string) {
	if resume == "" {
		return
	}
	open := ledger.TaskFilter{Principal: principal, Resume: resume, OpenAfter: a.ledger.Now()}
	for earlier, err := range a.ledger.Tasks(ctx, open) {
		if err == nil {
			_ = a.ledger.ReadCached(ctx, earlier.ID, func(*task.State) {})
		}
	}
}

func opening(d draft, r zanjir.TaskRequest) (*task.Opened, error) {
	if len(r.Labels) > maxLabels {
		return nil, refusal.New(refusal.TooLarge, "a task is limited to %d labels", maxLabels)
	}
	o := &task.Opened{Terms: d.Terms}
	o.Actor = cmp.Or(o.Actor, "agent")
	for key, value := range r.Labels {
		label, err := accept("a label", key+"="+value, maxName)
		if err != nil {
			return nil, err
		} else if strings.TrimSpace(key) == "" || strings.Contains(key, "=") {
			return nil, refusal.New(refusal.InvalidRequest, "the label %q needs a key, with no = in it", label)
		}
		o.Labels = append(o.Labels, label)
	}
	slices.Sort(o.Labels)
	var badPurpose, badResume error
	o.Purpose, badPurpose = require("purpose", r.Purpose, maxProse)
	o.Resume, badResume = accept("resume", r.Resume, maxName)
	if o.Resume != "" {
		o.Wildcards = slices.Compact(slices.Sorted(slices.Values(d.wildcards)))
	}
	return o, errors.Join(badPurpose, badResume)
}

func (a *Authority) resume(tx *ledger.Tx, earlier task.Summary, d draft, o *task.Opened) (*zanjir.Issued, error) {
	// The summary outlives pruning, so an ended task's name is never reused.
	if status := earlier.Status(a.ledger.Now()); status != task.StatusLive {
		return nil, refusal.New(refusal.Code(status), "the task with the resume name %q, %s, is %s: choose a new name", earlier.Resume, earlier.ID, status)
	}
	w, err := tx.Task(earlier.ID)
	if err != nil {
		return nil, err
	}
	root := w.State.Grant(task.Root)
	if !d.asksFor(w.State, a.config()) || len(d.Budget) > 0 && !sameItems(d.Budget, w.State.Task.Budget) {
		return nil, refusal.New(refusal.Conflict, "%s has the resume name %q with other permissions or budgets: ask for those that `zanjir trace %[1]s` shows, or choose a new name", earlier.ID, earlier.Resume)
	}
	if len(d.Params) > 0 && !slices.Equal(d.Params, root.Params) {
		return nil, refusal.New(refusal.Conflict, "%s has the resume name %q with other parameters: "+
			"give those that `zanjir trace %[1]s` shows, or choose a new name", earlier.ID, earlier.Resume)
	}
	// Two logins of one principal may have different ceilings.
	if exceeds(root, o.Ceiling) {
		return nil, refusal.New(refusal.NotSubset, "%s holds more than this login's ceiling, so it cannot be resumed by it: choose a new name", earlier.ID)
	}
	token, hash := earlier.ID.NewToken()
	if err := a.addEnding(w, &task.Resumed{
		Token: hash, Confined: d.Confined, Unconfined: d.Unconfined,
		Key: d.Key, Issuer: o.Issuer, Subject: o.Subject,
		Subagents: d.Subagents, Launcher: d.Launcher,
	}); err != nil {
		return nil, err
	}
	return issued(w.State, task.Root, token), nil
}

// asksFor reports whether a draft asks for what a task holds. The same wildcard may stand for other
// scopes than it did, so those that it has gained, and those that the catalog has lost, are not compared.
func (d *draft) asksFor(s *task.State, c *config.Config) bool {
	root := s.Grant(task.Root)
	var repeated permission.Set
	for _, scope := range s.Task.Wildcards {
		if slices.Contains(d.wildcards, scope) {
			repeated = append(repeated, permission.Permission{Scope: scope})
		}
	}
	held := slices.Concat(root.Allow(), root.Ask())
	gained := func(p permission.Permission) bool {
		return repeated.Covers(p) && len(held.InScopes(p.Scope)) == 0
	}
	lost := func(p permission.Permission) bool {
		_, err := permission.Expand([]string{p.Scope}, c)
		return err != nil
	}
	without := func(s permission.Set, drop func(permission.Permission) bool) permission.Set {
		return slices.DeleteFunc(slices.Clone(s), drop)
	}
	allow := without(d.allow, gained)
	all := slices.Concat(allow, without(d.ask, gained))
	return allow.Within(root.Allow()) && all.Within(held) &&
		without(root.Allow(), lost).Within(allow) && without(root.Ask(), lost).Within(all)
}

func sameItems(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
