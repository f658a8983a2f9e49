package zanjir

import (
	"context"
	"io"
	"net/url"
	"strconv"
	"time"
)

// An EvidenceQuery names a bundle.
type EvidenceQuery struct {
	Task    string `path:"id"`
	Target  string `query:"target" doc:"Show only the actions on this host, and the others' hashes."`
	Earlier int64  `query:"earlier" minimum:"0" doc:"The size of an earlier checkpoint, from which to prove that history only grew."`
}

// Evidence returns a task's bundle, which package evidence verifies. The caller closes it.
func (c *Client) Evidence(ctx context.Context, q EvidenceQuery) (io.ReadCloser, error) {
	query := url.Values{"target": {q.Target}, "earlier": {strconv.FormatInt(q.Earlier, 10)}}
	resp, err := c.send(ctx, "GET", "/v1/tasks/"+url.PathEscape(q.Task)+"/evidence?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// A Checkpoint commits the server to all of its history so far.
type Checkpoint struct {
	Size int64  `json:"size" doc:"The number of leaves in the log."`
	Note string `json:"note" doc:"The signed checkpoint, in the C2SP form. This is the text to keep."`
}

// Checkpoint returns a checkpoint that covers all that was recorded before the call.
func (c *Client) Checkpoint(ctx context.Context) (*Checkpoint, error) {
	return call[Checkpoint](ctx, c, "GET", "/v1/checkpoint", nil)
}

// A Witness is an outside party that cosigns the server's checkpoints.
type Witness struct {
	Name       string    `json:"name"`
	Size       int64     `json:"size" doc:"The number of leaves in the latest checkpoint that it cosigned."`
	Behind     int64     `json:"behind" doc:"The number of leaves since."`
	CosignedAt time.Time `json:"cosigned_at,omitzero" doc:"By its own clock."`
	Problem    string    `json:"problem,omitempty" doc:"Why it does not cosign, as this node last found."`
}

// SigningKeys is a JWK set, with the current key first.
type SigningKeys struct {
	Keys []SigningKey `json:"keys"`
}

// A SigningKey is a public Ed25519 key as a JWK.
type SigningKey struct {
	Type  string `json:"kty"`
	Curve string `json:"crv"`
	X     string `json:"x"`
	ID    string `json:"kid"`
	Use   string `json:"use"`
	// Note is the same key as `zanjir pubkey` prints it.
	Note string `json:"note"`
	// Expires is set for a compromised key: the time from which it is not to be trusted, in seconds since 1970.
	Expires int64 `json:"exp,omitempty"`
}

// SigningKeys returns the keys that have signed the server's receipts and bundles.
func (c *Client) SigningKeys(ctx context.Context) (*SigningKeys, error) {
	return call[SigningKeys](ctx, c, "GET", "/.well-known/http-message-signatures-directory", nil)
}
