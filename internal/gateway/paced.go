package gateway

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A body that is read before its decision stays in memory until it has been sent.
// This file puts that memory on its task's account, before it is used.

// A pacedBody calls reserve before more than free bytes are read. Without reserve, it only passes reads on.
type pacedBody struct {
	io.ReadCloser
	free    int64
	reserve func() *refusal.Error

	read    int64
	refused *refusal.Error
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.reserve != nil && b.read >= b.free {
		b.refused = b.reserve()
		b.reserve = nil
	}
	if b.refused != nil {
		return 0, os.ErrDeadlineExceeded
	}
	if b.reserve != nil {
		p = p[:min(int64(len(p)), b.free-b.read)]
	}
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	return n, err
}

// pace makes the reading of a request's body wait for its memory, until done is called.
func (g *Gateway) pace(in *inbound, cut <-chan struct{}) (done func()) {
	r := in.r
	limit := in.egress.config.BodyLimit
	need := limit
	if r.ContentLength > 0 {
		need = min(r.ContentLength, limit)
	}
	b := &pacedBody{free: quota.SmallBody + 1}
	if r.Header["Content-Encoding"] != nil {
		b.free = 0 // However small it is, it may expand to the limit.
		need += limit
	}
	costly := &quota.CostlyBody{ReadCloser: r.Body, Claim: in.claim, Cut: cut, Free: b.free}
	b.ReadCloser = costly
	b.reserve = func() *refusal.Error { return g.reserve(in, need, cut) }
	if in.claim == nil {
		b.refused = in.doorRefusal
	}
	r.Body = b
	return func() {
		costly.Done()
		b.reserve = nil
		in.buffered = max(in.buffered, b.read)
		in.claim.Shrink(in.buffered + in.extracted())
		if b.refused != nil {
			in.doorRefusal = cmp.Or(in.doorRefusal, b.refused)
			in.cut = true
		}
		// net/http knows its own kinds of body, as one that waits for 100 Continue.
		if r.Body == io.ReadCloser(b) {
			r.Body = costly.ReadCloser
		}
	}
}

// reserve finds the memory for a body. A dead token gets none, and so is refused unread.
func (g *Gateway) reserve(in *inbound, size int64, cut <-chan struct{}) *refusal.Error {
	if why := refusal.In(g.Authority.CheckLive(in.r.Context(), in.holder)); why != nil {
		return why
	}
	return in.claim.Grow(size, cut)
}

// extracted returns the size of what was taken out of the body.
func (in *inbound) extracted() int64 {
	size := len(in.call.Body)
	for _, f := range in.call.Fields {
		for _, v := range f.Values {
			size += len(v.Text)
		}
	}
	return int64(size)
}

// releaseOnceSent gives an allowed request's memory back as soon as its body has gone upstream,
// since the answer may take minutes.
func (in *inbound) releaseOnceSent() {
	in.call.Body = nil
	kept := in.extracted()
	in.claim.Shrink(in.buffered + kept)
	if in.buffered > 0 {
		in.r.Body = &sentBody{in.r.Body, func() { in.claim.Shrink(kept) }}
	}
}

// A sentBody calls sent at its end.
type sentBody struct {
	io.ReadCloser
	sent func()
}

func (b *sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.sent()
	}
	return n, err
}

// whileLive runs what may have to read the body, at the client's pace. If the grant
// ends meanwhile, it stops the reading and marks the request as cut.
func (g *Gateway) whileLive(in *inbound, read func()) {
	r := in.r
	if r.ContentLength == 0 || r.Method == http.MethodConnect || in.checker != nil {
		read()
		return
	}
	var mu sync.Mutex
	var stopped bool
	ctx, cancel := context.WithCancel(r.Context())
	ended := make(chan struct{})
	defer g.pace(in, ended)()
	// Most bodies are in before the watch begins.
	holder := in.holder
	timer := time.AfterFunc(grace, func() {
		if live, release, err := g.Authority.Watch(ctx, holder); err == nil {
			<-live.Done()
			release()
		}
		mu.Lock()
		defer mu.Unlock()
		stopped = ctx.Err() == nil
		if stopped {
			close(ended)
			_ = http.NewResponseController(in.w).SetReadDeadline(longAgo)
		}
	})
	read()
	timer.Stop()
	mu.Lock()
	defer mu.Unlock()
	cancel()
	in.cut = in.cut || stopped
}
