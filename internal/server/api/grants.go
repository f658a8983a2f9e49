package api

import (
	"context"
	"net/http"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/task"
)

type byID struct {
	ID string `path:"id"`
}

func (a *API) grantRoutes() {
	Handle(a, Route{"POST /v1/tasks", "openTask", "Open or resume a task", ByKey, http.StatusCreated},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.TaskRequest]) (*zanjir.Issued, error) {
			return a.Authority.Open(ctx, c, in.Body)
		})
	Handle(a, Route{"POST /v1/grants", "spawn", "Delegate a narrower grant", ByToken, http.StatusCreated},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.GrantRequest]) (*zanjir.Issued, error) {
			return a.Authority.Spawn(ctx, *c.Holder, in.Body)
		})
	Handle(a, Route{"POST /v1/steps", "declareStep", "Declare a step", ByToken, http.StatusCreated},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.StepRequest]) (*zanjir.Declared, error) {
			return a.Authority.Step(ctx, *c.Holder, in.Body)
		})
	Handle(a, Route{"POST /v1/tasks/{id}/close", "closeTask", "Close a task", ByEither, 0},
		func(ctx context.Context, c identity.Caller, in *byID) (*zanjir.Ended, error) {
			return a.Authority.CloseSubject(ctx, c, task.TaskPrefix, in.ID)
		})
	Handle(a, Route{"POST /v1/grants/{id}/close", "closeGrant", "Close a grant, or suspend a task that has a resume name", ByEither, 0},
		func(ctx context.Context, c identity.Caller, in *byID) (*zanjir.Ended, error) {
			return a.Authority.CloseSubject(ctx, c, task.GrantPrefix, in.ID)
		})
	Handle(a, Route{"POST /v1/revocations", "revoke", "Revoke a task, a grant or a principal", ByEither, 0},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.RevokeRequest]) (*zanjir.Ended, error) {
			return a.Authority.Revoke(ctx, c, in.Body)
		})
	Handle(a, Route{"POST /v1/check", "check", "Judge a request without sending or recording it", ByEither, 0},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.CheckRequest]) (*zanjir.Verdict, error) {
			return a.Gateway.Check(ctx, c, in.Body)
		})
}

func (a *API) approvalRoutes() {
	Handle(a, Route{"GET /v1/approvals", "listApprovals", "List pending approvals", ByEither, 0},
		func(ctx context.Context, c identity.Caller, in *zanjir.ApprovalQuery) (*zanjir.Approvals, error) {
			page, err := a.Query.Approvals(ctx, c, *in)
			if err != nil {
				return nil, err
			}
			for i := range page.Approvals {
				if err := a.Authority.ShowWaiting(ctx, c, &page.Approvals[i]); err != nil {
					return nil, err
				}
			}
			return page, nil
		})
	Handle(a, Route{"POST /v1/approvals/{id}", "answerApproval", "Approve or refuse a request", ByEither, 0},
		func(ctx context.Context, c identity.Caller, in *struct {
			ID   string `path:"id"`
			Body zanjir.ApprovalAnswer
		}) (*zanjir.Approval, error) {
			return a.Authority.Answer(ctx, c, in.ID, in.Body)
		})
}
