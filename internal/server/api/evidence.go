package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

// EvidenceRoutes adds the routes that need the signing key.
func (a *API) EvidenceRoutes(n *notary.Notary) {
	HandleRaw(a, Route{"GET /v1/tasks/{id}/evidence", "evidence", "Export a task's bundle, as JSON Lines", ByKey, 0},
		func(ctx context.Context, c identity.Caller, q *zanjir.EvidenceQuery) (*huma.StreamResponse, error) {
			bundle, err := a.Query.Evidence(ctx, c, n, *q)
			return streamed("application/jsonl", func(w io.Writer) error { return bundle.Write(ctx, w) }), err
		})
	Handle(a, Route{"GET /v1/checkpoint", "checkpoint", "Get a signed checkpoint of all history so far", ByKey, 0},
		func(ctx context.Context, _ identity.Caller, _ *None) (*zanjir.Checkpoint, error) {
			c, err := n.Seal(ctx)
			return &zanjir.Checkpoint{Size: c.Tree.N, Note: string(c.Note)}, err
		})
	a.Mux.HandleFunc("GET /.well-known/http-message-signatures-directory", func(w http.ResponseWriter, r *http.Request) {
		ring, err := n.Keys(r.Context())
		if err != nil {
			problem.Write(w, problem.From(err, a.Log))
			return
		}
		var set zanjir.SigningKeys
		for _, key := range ring.Public {
			set.Keys = append(set.Keys, zanjir.SigningKey{
				Type: "OKP", Curve: "Ed25519", X: key.X(), ID: key.ID, Use: "sig",
				Note: key.Published(), Expires: key.Compromised.UTC().Unix(),
			})
		}
		w.Header().Set("Content-Type", "application/http-message-signatures-directory+json")
		w.Header().Set("Cache-Control", "max-age=60")
		_ = json.NewEncoder(w).Encode(set)
	})
}
