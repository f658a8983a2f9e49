package api

import (
	"cmp"
	"context"
	"io"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

// A Keeper looks after the ledger as a whole.
type Keeper interface {
	Fsck(ctx context.Context, r zanjir.FsckRequest) (*zanjir.FsckReport, error)
	// Backup returns a file that has passed Fsck, and its size.
	Backup(ctx context.Context) (io.ReadCloser, int64, error)
	Rotate(ctx context.Context, by, key string, r zanjir.RotationRequest) (*zanjir.Rotation, error)
}

func (a *API) upkeepRoutes() {
	Handle(a, Route{"GET /v1/events", "listEvents", "Read the feed of all entries", ByKey, 0}, Ask(a.Query.Events))
	Handle(a, Route{"POST /v1/fsck", "fsck", "Replay every task and the Merkle log", Access{Role: identity.Auditor}, 0},
		func(ctx context.Context, _ identity.Caller, in *Body[*zanjir.FsckRequest]) (*zanjir.FsckReport, error) {
			return a.Node.Fsck(ctx, *cmp.Or(in.Body, &zanjir.FsckRequest{}))
		})
	Handle(a, Route{"POST /v1/prune", "prune", "Replace ended tasks, whose bundles the caller has archived, by tombstones", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.PruneRequest]) (*zanjir.Pruned, error) {
			return a.Admin.Prune(ctx, c, in.Body)
		})
	Handle(a, Route{"POST /v1/rotate/{key}", "rotate", "Replace one of the server's own keys", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *struct {
			Key  string `path:"key" enum:"master,signing,ca"`
			Body *zanjir.RotationRequest
		}) (*zanjir.Rotation, error) {
			return a.Node.Rotate(ctx, c.Name(), in.Key, *cmp.Or(in.Body, &zanjir.RotationRequest{}))
		})
	HandleRaw(a, Route{"GET /v1/backup", "backup", "Copy the whole ledger at one instant, as a SQLite file", ByAdmin, 0},
		func(ctx context.Context, _ identity.Caller, _ *None) (*huma.StreamResponse, error) {
			file, size, err := a.Node.Backup(ctx)
			return &huma.StreamResponse{Body: func(out huma.Context) {
				defer file.Close()
				out.SetHeader("Content-Type", "application/vnd.sqlite3")
				// With the length stated, an answer that is cut short cannot pass for whole.
				out.SetHeader("Content-Length", strconv.FormatInt(size, 10))
				_, _ = io.Copy(out.BodyWriter(), file)
			}}, err
		})
}
