package gateway

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/gateway/quota"
)

// Most of what an allowed request reads is passed on at once. But a tool server's message, a compressed
// answer that is searched for secrets, and a body that a credential signs are each gathered whole.
// This file puts those bytes on their task's account as they are read, whoever gathers them.

// freeBacklog is how much a request may gather without asking.
const freeBacklog = 2 * quota.SmallBody

// A backlog counts what has been read since the client was last written to.
type backlog struct {
	claim *quota.Claim
	cut   <-chan struct{}
	// model is set if what has passed may be kept all the same, to be read for tool calls.
	model *modelCall

	// passed is set by each write to the client, and once the request has gone upstream.
	passed         atomic.Bool
	read, reserved int64
}

// makeRoom comes before each read.
func (b *backlog) makeRoom() error {
	if b.passed.Swap(false) {
		b.read = 0
	}
	held := b.read
	if b.model != nil && b.model.answer != nil {
		held += int64(b.model.answer.Held())
	}
	switch {
	case held <= freeBacklog && b.reserved > 0:
		b.reserved = 0
		b.claim.ClearBacklog()
	case held > freeBacklog && 2*held > b.reserved:
		// What is gathered is copied once more, and a half is for growth.
		b.reserved = 3 * held
		return b.claim.Backlog(b.reserved, b.cut).OrNil()
	}
	return nil
}

// A gathered body adds to a backlog, for as long as it has one.
type gathered struct {
	io.ReadCloser
	backlog *backlog
}

func (g *gathered) Read(p []byte) (int, error) {
	if g.backlog == nil {
		return g.ReadCloser.Read(p)
	}
	if err := g.backlog.makeRoom(); err != nil {
		return 0, err
	}
	// A reader that has gathered much offers a large buffer, and must ask again before it is full.
	n, err := g.ReadCloser.Read(p[:min(len(p), 1<<20)])
	g.backlog.read += int64(n)
	return n, err
}

// applyCredential adds the credential, which may have to read the body first.
func (x *exchange) applyCredential(out *http.Request) error {
	if out.Body == nil || 0 <= out.ContentLength && out.ContentLength <= freeBacklog {
		return x.credential.Apply(out)
	}
	body := &gathered{out.Body, &x.reply.backlog}
	out.Body = body
	err := x.credential.Apply(out)
	body.backlog = nil
	x.reply.backlog.passed.Store(true)
	return err
}
