package zanjir

import (
	"context"
	"io"
	"net/url"
	"time"
)

// Status describes a running server.
type Status struct {
	Version     string    `json:"version"`
	PID         int       `json:"pid"`
	StartedAt   time.Time `json:"started_at"`
	Console     string    `json:"console" doc:"Where browsers reach the console."`
	Store       string    `json:"store"`
	Catalog     string    `json:"catalog" doc:"The version of the catalog in force."`
	Services    int       `json:"services"`
	Streams     int       `json:"streams" doc:"Requests and tunnels that are open now."`
	HistoryFrom time.Time `json:"history_from" doc:"When the ledger began."`
	Nodes       []Node    `json:"nodes,omitempty" doc:"On PostgreSQL, all the servers of the database. Not shown to a token."`
	Witnesses   []Witness `json:"witnesses,omitempty"`
	Warnings    []string  `json:"warnings,omitempty"`
}

// A Node is one of the servers that share a PostgreSQL database.
type Node struct {
	Name      string    `json:"name" doc:"Its host's name and its port."`
	Version   string    `json:"version"`
	Catalog   string    `json:"catalog" doc:"The version of the catalog that it enforces."`
	Revision  uint64    `json:"revision,omitempty" doc:"Of the services and logins in the database that it has."`
	Streams   int       `json:"streams"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at" doc:"When it last reported, by its own clock."`
	State     string    `json:"state" enum:"serving,draining,silent" doc:"A node is silent 10 s after its last report, and is dropped after 5 minutes."`
}

// Status describes the server.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return call[Status](ctx, c, "GET", "/v1/status", nil)
}

// Reload makes the server read its configuration again. A bad one is an error,
// and leaves the old one in force.
func (c *Client) Reload(ctx context.Context) (*Status, error) {
	return call[Status](ctx, c, "POST", "/v1/reload", nil)
}

// Stop asks the server to drain and exit. It returns before the server has.
func (c *Client) Stop(ctx context.Context) (*Status, error) {
	return call[Status](ctx, c, "POST", "/v1/stop", nil)
}

// A FsckRequest asks for a check of the whole ledger.
type FsckRequest struct {
	Checkpoint string `json:"checkpoint,omitempty" doc:"A signed checkpoint from earlier, which the log must extend."`
}

// A FsckReport says what was checked. The ledger is sound if it has no problems.
type FsckReport struct {
	Tasks    int      `json:"tasks" doc:"The tasks that were replayed."`
	Pruned   int      `json:"pruned" doc:"The tasks of which only a tombstone stays."`
	Entries  uint64   `json:"entries"`
	Leaves   int64    `json:"leaves" doc:"The size of the Merkle log."`
	Problems []string `json:"problems" doc:"The first 100."`
}

// Fsck replays every task and the Merkle log. Damage is in the report, and is not an error.
func (c *Client) Fsck(ctx context.Context, r FsckRequest) (*FsckReport, error) {
	return call[FsckReport](ctx, c, "POST", "/v1/fsck", r)
}

// A PruneRequest names tasks whose bundles are safe in an archive.
type PruneRequest struct {
	Tasks []Archived `json:"tasks" maxItems:"1000"`
}

// Archived says where a task's archived bundle ends. A task that has moved on since is kept.
type Archived struct {
	ID      string `json:"id"`
	Entries uint64 `json:"entries"`
}

// Pruned says what became of each task.
type Pruned struct {
	Pruned []string          `json:"pruned"`
	Kept   map[string]string `json:"kept" doc:"Why each of the others was kept, by its id."`
}

// Prune deletes the entries of ended tasks for good, and leaves their tombstones.
func (c *Client) Prune(ctx context.Context, r PruneRequest) (*Pruned, error) {
	return call[Pruned](ctx, c, "POST", "/v1/prune", r)
}

// Backup returns a copy of the whole ledger, without the master key. The caller closes it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	resp, err := c.send(ctx, "GET", "/v1/backup", nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// A RotationRequest adjusts the replacement of one of the server's keys.
type RotationRequest struct {
	Overlap     string    `json:"overlap,omitempty" doc:"For the CA: how long the old one goes on signing. The default is until every task that is open now has expired."`
	Compromised bool      `json:"compromised,omitempty" doc:"For the signing key: mark the old one as stolen, so that verifiers reject what it signs from now on."`
	Since       time.Time `json:"since,omitzero" doc:"With compromised: the earliest that it may have been stolen. This marks the older keys too."`
}

// A Rotation is a key that was replaced.
type Rotation struct {
	Key  string    `json:"key" enum:"master,signing,ca"`
	From time.Time `json:"from" doc:"When the new one comes into use."`
}

// Rotate replaces the server's "master" key, "signing" key or "ca".
func (c *Client) Rotate(ctx context.Context, key string, r RotationRequest) (*Rotation, error) {
	return call[Rotation](ctx, c, "POST", "/v1/rotate/"+url.PathEscape(key), r)
}
