package api

import (
	"context"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

func (a *API) approvalRoutes() {
	Handle(a, Route{"GET /v1/approvals", "listApprovals", "List pending approvals", ByEither, 0}, Ask(a.Query.Approvals))
	Handle(a, Route{"POST /v1/approvals/{id}", "answerApproval", "Approve or refuse a request", ByEither, 0},
		func(ctx context.Context, c identity.Caller, in *struct {
			ID   string `path:"id"`
			Body zanjir.ApprovalAnswer
		}) (*zanjir.Approval, error) {
			return a.Authority.Answer(ctx, c, in.ID, in.Body)
		})
}
