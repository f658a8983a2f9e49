package console

import (
	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

// countPending leaves the count out if it cannot be had, since the page may still be of use.
func (c *Console) countPending(v *visit) {
	const most = 99
	n, _ := c.Query.CountPending(v.r.Context(), v.Caller, most+1)
	if n > most {
		v.Pending = number(most) + "+"
	} else if n > 0 {
		v.Pending = number(n)
	}
}

func (c *Console) approvals(v *visit) (err error) {
	v.Title = "Approvals"
	v.Section = "approvals"
	v.Live = true
	p := struct {
		*visit
		*zanjir.Approvals
	}{visit: v}
	if p.Approvals, err = c.Query.Approvals(v.r.Context(), v.Caller,
		zanjir.ApprovalQuery{Page: zanjir.Page{Cursor: v.Param("cursor")}}); err != nil {
		return err
	}
	for i := range p.Approvals.Approvals {
		if err := c.Authority.ShowWaiting(v.r.Context(), v.Caller, &p.Approvals.Approvals[i]); err != nil {
			return err
		}
	}
	return v.show("approvals", p)
}

func (c *Console) approval(v *visit) error { return c.showApproval(v, nil) }

func (c *Console) showApproval(v *visit, failed *zanjir.Error) error {
	a, err := c.Query.InspectApproval(v.r.Context(), v.Caller, v.r.PathValue("id"))
	if err == nil {
		err = c.Authority.ShowWaiting(v.r.Context(), v.Caller, a)
	}
	if err != nil {
		return err
	}
	v.Title = a.Actor + " asks for " + a.Scope
	v.Section = "approvals"
	v.Live = failed == nil
	return v.showAs(statusOf(failed), "approval", struct {
		*visit
		Approval *zanjir.Approval
		Problem  *zanjir.Error
	}{v, a, failed})
}

func (c *Console) answer(v *visit) error {
	var answer zanjir.ApprovalAnswer
	var err error
	switch v.Param("answer") {
	case "refuse":
	case "once":
		answer.Approve = true
	case "grant":
		answer.Approve = true
		answer.ForGrant = v.Param("permission")
		if answer.ForGrant == "" {
			err = refusal.New(refusal.InvalidRequest,
				"name the permission to approve for the grant, or approve this request once")
		}
	default:
		err = refusal.New(refusal.InvalidRequest, "the form holds no answer: press one of its buttons")
	}
	if err == nil {
		_, err = c.Authority.Answer(v.r.Context(), v.Caller, v.r.PathValue("id"), answer)
	}
	if err != nil {
		return c.showApproval(v, problem.From(err, c.Log))
	}
	return v.redirect(pageOf(v.r.PathValue("id")))
}
