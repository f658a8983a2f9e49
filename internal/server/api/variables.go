package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

// VariableRoutes lets a launcher find the variables that hold a stored secret.
// The answer confirms a guess at one, so only an admin may ask.
func (a *API) VariableRoutes(secret func(ctx context.Context, name string) (string, error)) {
	Handle(a, Route{"POST /v1/environment/stale", "stale", "Say what has changed since the server read it", ByAdmin, 0},
		func(_ context.Context, _ identity.Caller, in *Body[zanjir.Variables]) (*zanjir.Stale, error) {
			return a.Node.Stale(in.Body), nil
		})
	type question struct{ Body zanjir.Digests }
	Handle(a, Route{"POST /v1/environment/secrets", "matchSecrets", "Say which digests are of stored secrets", ByAdmin, 0},
		func(ctx context.Context, _ identity.Caller, in *question) (*zanjir.Digests, error) {
			stored, err := a.Query.Secrets(ctx)
			if err != nil {
				return nil, err
			}
			found := &zanjir.Digests{SHA256: []string{}}
			for _, s := range stored.Secrets {
				value, err := secret(ctx, s.Name)
				if err != nil {
					continue // It has just been removed.
				}
				sum := sha256.Sum256([]byte(value))
				if digest := hex.EncodeToString(sum[:]); slices.Contains(in.Body.SHA256, digest) {
					found.SHA256 = append(found.SHA256, digest)
				}
			}
			return found, nil
		})
}
