package gateway

import (
	"context"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

// A body that is read for its fields stays in memory until its client has sent
// it all. So that one task cannot fill the memory with stalled ones, it reads
// only a few large bodies at a time, and its others wait.
const (
	largeBody      = 128 << 10
	largeBodyTurns = 8
)

// turns holds a semaphore for each task that is reading a large body.
type turns struct {
	mu     sync.Mutex
	byTask map[task.ID]*turnstile
}

type turnstile struct {
	taken chan struct{}
	users int
}

// take waits for a turn, unless cut is closed first. Either way, leave must be called.
func (t *turns) take(id task.ID, cut <-chan struct{}) (leave func(), ok bool) {
	t.mu.Lock()
	if t.byTask == nil {
		t.byTask = map[task.ID]*turnstile{}
	}
	s := t.byTask[id]
	if s == nil {
		s = &turnstile{taken: make(chan struct{}, largeBodyTurns)}
		t.byTask[id] = s
	}
	s.users++
	t.mu.Unlock()
	select {
	case s.taken <- struct{}{}:
		ok = true
	case <-cut:
	}
	return func() {
		if ok {
			<-s.taken
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		s.users--
		if s.users == 0 {
			delete(t.byTask, id)
		}
	}, ok
}

// A pacedBody takes a turn once it proves large. Without turns, it only passes reads on.
type pacedBody struct {
	io.ReadCloser
	turns *turns
	task  task.ID
	cut   <-chan struct{}

	read  int
	leave func()
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	if b.read >= largeBody && b.leave == nil && b.turns != nil {
		var ok bool
		b.leave, ok = b.turns.take(b.task, b.cut)
		if !ok {
			return 0, os.ErrDeadlineExceeded
		}
	}
	n, err = b.ReadCloser.Read(p)
	b.read += n
	return n, err
}

// pace makes the reading of a request's body take its turn, until done is called.
func (t *turns) pace(r *http.Request, id task.ID, cut <-chan struct{}) (done func()) {
	b := &pacedBody{ReadCloser: r.Body, turns: t, task: id, cut: cut}
	r.Body = b
	return func() {
		b.turns = nil
		if b.leave != nil {
			b.leave()
		}
		// net/http knows its own kinds of body, as one that waits for 100 Continue.
		if r.Body == io.ReadCloser(b) {
			r.Body = b.ReadCloser
		}
	}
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
	if r.ContentLength < 0 || r.ContentLength > largeBody {
		defer g.largeBodies.pace(r, in.holder.Task, ended)()
	}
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
