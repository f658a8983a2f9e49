package api

import (
	"context"
	"net/http"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

func (a *API) blockRoutes() {
	Handle(a, Route{"POST /v1/blocks", "block", "Hold requests back", ByKey, http.StatusCreated},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.BlockRequest]) (*zanjir.Block, error) {
			b, err := a.Authority.Block(ctx, c, in.Body)
			if err == nil && in.Body.DryRun {
				err = a.Query.Preview(ctx, c, b)
			}
			return b, err
		})
	Handle(a, Route{"GET /v1/blocks", "listBlocks", "List the blocks in force", ByKey, 0},
		func(ctx context.Context, c identity.Caller, _ *None) (*zanjir.Blocks, error) {
			return a.Query.Blocks(ctx, c)
		})
	Handle(a, Route{"DELETE /v1/blocks/{id}", "unblock", "Lift a block", ByKey, 0},
		func(ctx context.Context, c identity.Caller, in *byID) (*zanjir.Block, error) {
			return a.Authority.Unblock(ctx, c, in.ID)
		})
}
