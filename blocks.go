package zanjir

import (
	"context"
	"net/url"
	"time"
)

// A BlockRequest holds requests back until the block is lifted or expires.
type BlockRequest struct {
	Subject    string `json:"subject,omitempty" doc:"HOST (every port, unless one is given), *.HOST, a task, a grant, a principal, or *."`
	Credential string `json:"credential,omitempty" doc:"The name of a credential, in place of a subject."`
	Reason     string `json:"reason,omitempty" doc:"Required unless dry_run is set. Agents are told it."`
	TTL        string `json:"ttl,omitempty" doc:"Such as 2h. Without one, the block must be lifted."`
	Writes     bool   `json:"writes,omitempty" doc:"Let reads pass."`
	DryRun     bool   `json:"dry_run,omitempty"`
}

// A Block holds back the requests that it covers.
type Block struct {
	ID         string    `json:"id,omitempty" doc:"Absent from a dry run."`
	Subject    string    `json:"subject,omitempty"`
	Credential string    `json:"credential,omitempty"`
	Principal  string    `json:"principal,omitempty" doc:"Whose task or grant the subject is."`
	Writes     bool      `json:"writes,omitempty" doc:"It lets reads pass."`
	Reason     string    `json:"reason,omitempty"`
	By         string    `json:"by"`
	CreatedAt  time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	// Preview is set by a dry run.
	Preview *BlockPreview `json:"preview,omitempty" doc:"Only in a dry run."`
}

// A BlockPreview says what a block would hold back, going by what open tasks have done so far.
type BlockPreview struct {
	Streams int        `json:"streams" doc:"Requests under way on this node that it would cut."`
	Tasks   []HeldTask `json:"tasks"`
	Partial bool       `json:"partial,omitempty" doc:"Not every open task or action was looked at."`
}

// A HeldTask is an open task that a block concerns.
type HeldTask struct {
	ID        string `json:"id"`
	Principal string `json:"principal"`
	Purpose   string `json:"purpose"`
	Actions   uint64 `json:"actions" doc:"Those of its allowed actions that the block would have denied."`
}

// Blocks lists those in force, latest first.
type Blocks struct {
	Blocks []Block `json:"blocks"`
}

// Block holds requests back. Once it returns, none that it covers is allowed, on any node.
func (c *Client) Block(ctx context.Context, r BlockRequest) (*Block, error) {
	return call[Block](ctx, c, "POST", "/v1/blocks", r)
}

// Blocks lists the blocks in force.
func (c *Client) Blocks(ctx context.Context) (*Blocks, error) {
	return call[Blocks](ctx, c, "GET", "/v1/blocks", nil)
}

// Unblock lifts a block, and returns it.
func (c *Client) Unblock(ctx context.Context, id string) (*Block, error) {
	return call[Block](ctx, c, "DELETE", "/v1/blocks/"+url.PathEscape(id), nil)
}
