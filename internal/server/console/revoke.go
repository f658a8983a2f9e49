package console

import (
	"net/http"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/task"
)

type revokePage struct {
	*visit
	// Kind is task, grant or principal, and Name is what people call the subject.
	Kind, Name, Principal string
	Would                 *zanjir.Ended
	// Stopped and Left are grants of the subject's task.
	Stopped, Left []query.Crowd
	// Tasks are the principal's other open ones or, for a principal, all of them.
	Tasks *zanjir.Tasks
	// Problem is why the last try failed.
	Problem *zanjir.Error
}

func (c *Console) askRevoke(v *visit) error { return c.preview(v, nil) }

func (c *Console) revoke(v *visit) error {
	ended, err := c.Authority.Revoke(v.r.Context(), v.Caller,
		zanjir.RevokeRequest{Subject: v.r.PathValue("subject"), Reason: v.Param("reason")})
	if err == nil {
		return v.redirect(pageOf(ended.Subject))
	}
	// If the form cannot be shown again, it is still the revocation's failure that matters.
	if c.preview(v, problem.From(err, c.Log)) != nil {
		return err
	}
	return nil
}

// preview shows what a dry run says, and what lies on either side of it.
func (c *Console) preview(v *visit, failed *zanjir.Error) error {
	ctx := v.r.Context()
	would, err := c.Authority.Revoke(ctx, v.Caller, zanjir.RevokeRequest{Subject: v.r.PathValue("subject"), DryRun: true})
	if err != nil {
		return err
	}
	p := revokePage{
		visit: v, Kind: "principal", Name: would.Subject, Principal: would.Subject, Would: would,
		Problem: failed,
	}
	_, id, _, inTask := task.ParseAny(would.Subject, task.TaskPrefix, task.GrantPrefix)
	if inTask {
		view, top, err := c.Query.Inspect(ctx, v.Caller, would.Subject)
		if err != nil {
			return err
		}
		p.Kind = "grant"
		p.Name = top.Name
		p.Principal = view.Task.Principal
		if top.Ref == task.Root {
			p.Kind = "task"
			p.Name = view.Task.Purpose
		}
		p.Stopped, p.Left = view.Split(top.Ref)
	}
	if p.Tasks, err = c.Query.Tasks(ctx, v.Caller,
		zanjir.TaskQuery{Principal: p.Principal, State: "open", Page: zanjir.Page{Limit: listed}}); err != nil {
		return err
	}
	p.Tasks.Tasks = slices.DeleteFunc(p.Tasks.Tasks, func(t zanjir.Task) bool { return t.ID == string(id) })
	v.Title = "Revoke " + p.Name
	v.Section = "tasks"
	return v.showAs(statusOf(failed), "revoke", p)
}

// statusOf returns the status of a form that may be shown again after a failure.
func statusOf(failed *zanjir.Error) int {
	if failed != nil {
		return failed.Status
	}
	return http.StatusOK
}
