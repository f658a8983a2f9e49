package authority

import (
	"context"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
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
	if !strings.Contains(result.Subject, ":") {
		return refusal.New(refusal.InvalidRequest, "%.60q is not a task (tsk_…), a grant (grt_…) or a principal (KIND:NAME): `zanjir why` leads from an action to those", result.Subject)
	}
	if err := c.Require(identity.Responder); err != nil {
		return err
	}
	return a.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		p, err := principal(system, result.Subject)
		if err != nil {
			return err
		}
		result.Subject = p.Name
		if !result.DryRun && !p.Disabled {
			set := p.PrincipalSet
			set.Disabled = true
			set.By = c.Name()
			set.Reason = reason
			if err := system.Add(&set); err != nil {
				return err
			}
		}
		ending := task.Ending{Grant: task.Root, By: c.Name(), Reason: reason}
		return a.revokeTasks(ctx, tx, p.Name, ending, result, func(*task.State) bool { return true })
	})
}

// revokeTasks revokes those open tasks of a principal that match.
func (a *Authority) revokeTasks(ctx context.Context, tx *ledger.Tx, name string, ending task.Ending, result *zanjir.Ended, match func(*task.State) bool) error {
	var ids []task.ID
	for t, err := range a.ledger.Tasks(ctx, ledger.TaskFilter{Principal: name, OpenAfter: a.ledger.Now()}) {
		if err != nil {
			return err
		}
		ids = append(ids, t.ID)
	}
	return a.revokeAmong(tx, ids, ending, result, match)
}

func (a *Authority) revokeAmong(tx *ledger.Tx, ids []task.ID, ending task.Ending, result *zanjir.Ended, match func(*task.State) bool) error {
	if err := tx.Lock(ids...); err != nil {
		return err
	}
	for _, id := range ids {
		w, err := tx.Task(id)
		if err != nil {
			return err
		}
		if match(w.State) {
			if err := a.end(w, w.State.Grant(task.Root), &task.Revoked{Ending: ending}, result); err != nil {
				return err
			}
		}
	}
	return nil
}
