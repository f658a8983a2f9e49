package gateway

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/refusal"
)

func (g *Gateway) classify(w http.ResponseWriter, r *http.Request, a arrival) (catalog.Call, bool) {
	if r.ContentLength == 0 {
		return a.egress.catalog.Classify(r), false
	}
	var call catalog.Call
	cut := g.whileLive(w, r, a, func() { call = a.egress.catalog.Classify(r) })
	return call, cut
}

// whileLive runs what may have to read the body, at the client's pace. It stops
// the reading if the grant ends meanwhile, and then reports that the request was cut.
func (g *Gateway) whileLive(w http.ResponseWriter, r *http.Request, a arrival, read func()) (cut bool) {
	var mu sync.Mutex
	var stopped bool
	ctx, cancel := context.WithCancel(r.Context())
	ended := make(chan struct{})
	if r.ContentLength < 0 || r.ContentLength > largeBody {
		defer g.largeBodies.pace(r, a.holder.Task, ended)()
	}
	// Most bodies are in before the watch begins.
	timer := time.AfterFunc(grace, func() {
		if live, release, err := g.Authority.Watch(ctx, a.holder); err == nil {
			<-live.Done()
			release()
		}
		mu.Lock()
		defer mu.Unlock()
		stopped = ctx.Err() == nil
		if stopped {
			close(ended)
			_ = http.NewResponseController(w).SetReadDeadline(longAgo)
		}
	})
	read()
	timer.Stop()
	mu.Lock()
	defer mu.Unlock()
	cancel()
	return stopped
}

// checkHopByHop refuses a request whose body would go upstream without the
// headers by which it was read here.
func checkHopByHop(h http.Header) *refusal.Error {
	for _, value := range h["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			name = strings.TrimSpace(name)
			if strings.EqualFold(name, "Content-Type") || strings.EqualFold(name, "Content-Encoding") {
				return refusal.New(refusal.AmbiguousRequest, "Connection names %s, so the upstream would read the body without it: leave it out of Connection", name)
			}
		}
	}
	return nil
}
