package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// fill reads a stretch into its places among the events.
func (r *Reader) fill(ctx context.Context, id task.ID, s *stretch, events []zanjir.Event) error {
	var grants []task.Ref
	openings := map[task.Ref]task.Step{}
	entries := r.ledger.Cursor(ledger.Run{Task: id})
	for raw, err := range entries.Entries(ctx, s.after) {
		var e *task.Entry
		if err == nil {
			e, err = raw.Decode()
		}
		if err != nil {
			return err
		} else if e.Seq != s.after+task.Ref(len(grants))+1 {
			break
		}
		event := &events[s.places[len(grants)]]
		grant, err := describe(event, id, s.principal, e)
		if err != nil {
			return err
		} else if grant != 0 {
			openings[grant] = task.Step{}
		}
		grants = append(grants, grant)
		if len(grants) == len(s.places) {
			break
		}
	}
	_, err := r.readSteps(ctx, id, entries, openings)
	// If it was pruned meanwhile, some of these reads came back short.
	if _, pruned := errors.AsType[*ledger.PrunedError](r.ledger.CheckNotPruned(ctx, id)); pruned {
		return prunedUnread(id)
	} else if len(grants) < len(s.places) {
		return fmt.Errorf("%w: entry %d of %s is missing", task.ErrDamaged, s.after+task.Ref(len(grants))+1, id)
	}
	for i, grant := range grants {
		events[s.places[i]].Actor = openings[grant].Name
	}
	return err
}

// describe writes an entry as an event, all but its actor, and returns the grant that it concerns.
func describe(out *zanjir.Event, id task.ID, principal string, e *task.Entry) (grant task.Ref, err error) {
	*out = zanjir.Event{ID: id.Name(task.EntryPrefix, e.Seq), Time: e.Time.Shown(), Kind: e.Body.Kind().String(), Seq: e.Seq, Principal: principal}
	if id != task.SystemID {
		out.TaskID = string(id)
	}
	var step, action, approval task.Ref
	switch b := e.Body.(type) {
	case *task.Opened, *task.Suspended, *task.Resumed, *task.ClockRead:
		grant = task.Root
	case *task.Granted:
		grant = e.Seq
		step = b.Step
		action = b.ForAction
	case *task.SpawnRefused:
		grant = b.Grant
		step = b.Step
		out.Decision = view.Decision(false)
	case *task.StepDeclared:
		grant = b.Grant
		step = b.Parent
	case *task.Action:
		grant = b.Grant
		step = b.Step
		action = e.Seq
		approval = b.Approval
		out.Decision = view.Decision(b.Allowed())
	case *task.Outcome:
		action = b.Action
	case *task.Closed:
		grant = b.Grant
	case *task.Revoked:
		grant = b.Grant
	case *task.Unlisted:
		grant = b.Grant
		out.Decision = view.Decision(false)
	case *task.Session:
		grant = b.Grant
	case *task.Proved:
		grant = b.Grant
	case *task.Asked:
		grant = b.Grant
		step = b.Step
		approval = e.Seq
	case *task.Answered:
		approval = b.Approval
		out.Decision = view.Decision(b.Approve)
	}
	out.GrantID = id.Name(task.GrantPrefix, grant)
	out.ParentStep = id.Name(task.StepPrefix, step)
	out.ActionID = id.Name(task.ActionPrefix, action)
	out.ApprovalID = id.Name(task.ApprovalPrefix, approval)
	out.Body, err = json.Marshal(e.Body)
	return grant, err
}
