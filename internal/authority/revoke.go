package authority

import (
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// Revoke ends a task, a grant or a principal. Once it returns nil, nothing
// under the subject is allowed. If it cannot write, it fails, but still cuts the
// subject's streams on this node.
func (a *Authority) Revoke(ctx context.Context, c identity.Caller, r zanjir.RevokeRequest) (*zanjir.Ended, error) {
	reason, err := require("reason", r.Reason, maxProse)
	if err != nil && (!r.DryRun || r.Reason != "") {
		return nil, err
	}
	result := &zanjir.Ended{Subject: strings.TrimSpace(r.Subject), DryRun: r.DryRun}
	var affects func(*stream) bool
	if _, id, ref, ok := task.ParseAny(result.Subject, task.TaskPrefix, task.GrantPrefix); ok {
		affects = func(s *stream) bool {
			above := c.Holder != nil && c.Holder.Task == id && c.Holder.Grant < ref && s.grant.Under(c.Holder.Grant)
			return s.holder.Task == id && s.grant.Under(ref) && (above || c.Controls(s.holder.Principal))
		}
		err = a.within(ctx, c, id, ref, func(w *ledger.Writer, g *task.Grant) error {
			if err := stillHolds(w, c); err != nil {
				return err
			} else if c.Holder != nil && c.Holder.Grant == ref {
				return refusal.New(refusal.Forbidden, "a grant is revoked from above: it can end itself with `zanjir close`")
			}
			return a.end(w, g, &task.Revoked{Ending: task.Ending{Grant: ref, By: c.Name(), Reason: reason}}, result)
		})
	} else {
		affects = func(s *stream) bool {
			return s.holder.Principal == result.Subject || s.holder.Pseudonym == result.Subject
		}
		err = a.revokePrincipal(ctx, c, reason, result)
	}
	if refusal.FaultOf(err) == refusal.LedgerUnavailable && !r.DryRun {
		a.streams.cutIf(refusal.New(refusal.Revoked, "%s is being revoked by %s: %s", result.Subject, c.Name(), reason), affects)
		return nil, refusal.Fail(refusal.LedgerUnavailable, "the revocation of %s is NOT recorded, so repeat it until it succeeds; its streams on this node are cut. Cause: %v", result.Subject, err)
	}
	return result, err
}

func (a *Authority) revokePrincipal(ctx context.Context, c identity.Caller, reason string, result *zanjir.Ended) error {
	if token.IsKey(result.Subject) && c.Is(identity.Responder) {
		return a.nameKeysPrincipal(ctx, result.Subject)
	}
	if !strings.Contains(result.Subject, ":") {
		return refusal.New(refusal.InvalidRequest, "%.60q is not a task (tsk_…), a grant (grt_…) or a principal (KIND:NAME): `zanjir why` leads from an action to those", result.Subject)
	}
	if err := c.Require(identity.Responder); err != nil {
		return err
	}
	if err := a.disable(ctx, c, reason, result); err != nil {
		return err
	}
	ending := task.Ending{Grant: task.Root, By: c.Name(), Reason: reason}
	return a.revokeTasks(ctx, taskMatch{principal: result.Subject}, ending, result)
}

// disable keeps a principal from opening tasks and ends its keys. If it is the owner, or
// leaves no admin, the owner gets a new key in the same commit, with which to enable one.
func (a *Authority) disable(ctx context.Context, c identity.Caller, reason string, result *zanjir.Ended) error {
	return a.hooks.OwnerKey.Transact(ctx, func(system *ledger.Writer, offer func(string) error) error {
		p, err := principal(system, result.Subject)
		if err != nil {
			return err
		}
		result.Subject = p.Name
		if result.DryRun {
			return nil
		}
		system.Confirm()
		if !p.Disabled {
			if err := system.Add(disabled(p, c.Name(), reason)); err != nil {
				return err
			}
		}
		owner := system.State.System.Owner
		if p.Name != owner && (p.Disabled || p.Role != string(identity.Admin) || identity.HasAdmin(system.State.System)) {
			return nil
		}
		key := token.NewKey()
		_ = offer(key) // The old key ends even if the new one cannot be saved.
		return system.Add(&task.KeyIssued{Principal: owner, Key: task.HashOf(key), By: c.Name()})
	})
}

func disabled(p *task.Principal, by, reason string) *task.PrincipalSet {
	set := p.PrincipalSet
	set.Disabled = true
	set.By = by
	set.Reason = reason
	return &set
}

// A taskMatch selects tasks by each of its parts that is set.
type taskMatch struct {
	principal string
	listed    func(task.Summary) bool
	loaded    func(*task.State) bool
}

// revokeTasks revokes the matching tasks that have not ended. Those that seem to have expired are
// among them, since the clock may be wrong, but come last. It holds no lock between commits, so
// the caller must first have made sure that no more such tasks can be opened.
func (a *Authority) revokeTasks(ctx context.Context, m taskMatch, ending task.Ending, result *zanjir.Ended) error {
	// A caller who hangs up must not leave some of them live.
	ctx = context.WithoutCancel(ctx)
	now := a.ledger.Now()
	var live, expired []task.ID
	for t, err := range a.ledger.Tasks(ctx, ledger.TaskFilter{Principal: m.principal}) {
		switch {
		case err != nil:
			return err
		case t.How != "" || t.Pruned || m.listed != nil && !m.listed(t):
		case now < t.Expires:
			live = append(live, t.ID)
		case !result.DryRun:
			expired = append(expired, t.ID)
		}
	}
	ids := slices.Concat(live, expired)
	err := a.ledger.AppendEach(ctx, ids, func(w *ledger.Writer) error {
		if m.loaded != nil && !m.loaded(w.State) {
			return nil
		}
		return a.end(w, w.State.Grant(task.Root), &task.Revoked{Ending: ending}, result)
	})
	if err != nil {
		return err
	}
	// The answer lists them newest first, in whichever order they were committed.
	ended := map[task.ID]bool{}
	for _, id := range result.Tasks {
		ended[task.ID(id)] = true
	}
	result.Tasks = result.Tasks[:0]
	for _, id := range ids {
		if ended[id] {
			result.Tasks = append(result.Tasks, string(id))
		}
	}
	if result.DryRun {
		return nil
	}
	// A task that is listed as ended may have been ended by a commit that no standby has yet.
	return a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		system.Confirm()
		return nil
	})
}

// nameKeysPrincipal refuses a key as a subject, since revoking its principal ends more than that key.
func (a *Authority) nameKeysPrincipal(ctx context.Context, key string) error {
	var name string
	err := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) { name = s.System.Keys[task.HashOf(key)].Principal })
	if err != nil {
		return err
	}
	if name == "" {
		return refusal.New(refusal.NotFound, "that is no current key of this server's")
	}
	return refusal.New(refusal.InvalidRequest, "that is a key of %s: `zanjir revoke %[1]s` ends its keys and its tasks", name)
}
