package gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// An arrival is what a door has found out about a request.
type arrival struct {
	holder identity.Holder
	// step is the id of the step that the connection is in, if any.
	step   string
	egress *egress
	// doorRefusal is the door's own reason to refuse, if it has one.
	doorRefusal *refusal.Error
}

// serve decides a request whose URL is the one that the agent means, and forwards it if allowed.
func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, a arrival) {
	call, cut := g.classify(w, r, a)
	if call.Endpoint {
		g.serveMCP(w, r, a, call.Service)
		return
	}
	ctx := r.Context()
	if cut {
		// The cut has ended the request's context, but its denial must be recorded.
		ctx = context.WithoutCancel(ctx)
	}
	req := a.screen(r, call)
	req.Identify = func() (f authority.Fingerprint, why *refusal.Error) {
		cut = g.whileLive(w, r, a, func() { f, why = fingerprint(r, a.egress.catalog.BodyLimit) })
		return f, why
	}
	permit, err := g.act(ctx, a.egress, call, req)
	if err != nil {
		if r.ProtoMajor == 1 && (cut || r.ContentLength < 0) {
			// Otherwise net/http waits for the rest of the body before it answers.
			w.Header().Set("Connection", "close")
		}
		g.refuse(w, err, false)
		return
	}
	g.forward(w, r, a.egress, call, permit)
}

// screen is request, and then the checks on what would go upstream.
func (a arrival) screen(r *http.Request, call catalog.Call) *authority.Request {
	req := a.request(r, call)
	if s := call.Service; s != nil && s.Credential != nil {
		s.Credential.Strip(r)
		req.Action.Credential = s.Credential.Name()
	} else if r.Header.Get("Authorization") != "" {
		req.Action.Credential = "own"
	}
	req.Refusal = cmp.Or(a.doorRefusal, leak(r), checkHopByHop(r.Header), req.Refusal)
	return req
}

// serveUnrouted records the denial of a request that names no target.
func (g *Gateway) serveUnrouted(w http.ResponseWriter, r *http.Request, a arrival) {
	_, err := g.Authority.Act(r.Context(), a.request(r, catalog.Call{Path: r.URL.EscapedPath(), Refusal: a.doorRefusal}))
	g.refuse(w, err, false)
}

// request describes a call to the authority, and removes the headers that were meant for the gateway.
func (a arrival) request(r *http.Request, call catalog.Call) *authority.Request {
	req := authority.Describe(a.egress.catalog, r.Method, call)
	req.Holder = a.holder
	req.StepID = a.step
	req.Action.TraceID = traceID(r.Header.Get("Traceparent"))
	if step := r.Header.Get(stepHeader); strings.HasPrefix(step, string(task.StepPrefix)) {
		req.StepID = step
	} else {
		req.StepName = step
	}
	r.Header.Del("Proxy-Authorization")
	dropOwnHeaders(r.Header)
	return req
}

// act asks the authority, which has it look where a web host leads. A name is
// resolved only for a request that would otherwise be allowed, since a lookup
// alone can carry data out.
func (g *Gateway) act(ctx context.Context, e *egress, call catalog.Call, req *authority.Request) (*authority.Permit, error) {
	if call.Service == nil && req.Refusal == nil && !e.guard.cleared(call.Upstream) {
		upstream := call.Upstream
		req.Inspect = func() *refusal.Error { return e.guard.inspect(ctx, upstream) }
	}
	return g.Authority.Act(ctx, req)
}

// dropOwnHeaders removes Zanjir-* headers, which only the gateway may send. Some
// servers read an underscore as a dash.
func dropOwnHeaders(h http.Header) {
	for name := range h {
		if len(name) > 7 && strings.EqualFold(name[:6], "Zanjir") && (name[6] == '-' || name[6] == '_') {
			delete(h, name)
		}
	}
}

const advice = " holds a zanjir token or key, which must not go upstream: send the token only as the door asks"

// leak refuses a request that would carry a token or a key upstream.
func leak(r *http.Request) *refusal.Error {
	if token.In(r.URL.Host) || token.In(r.URL.Path) || token.In(r.URL.RawQuery) || token.In(r.Method) {
		return refusal.New(refusal.TokenLeak, "the URL"+advice)
	}
	return leakIn(r.Header)
}

func leakIn(h http.Header) *refusal.Error {
	for name, values := range h {
		for _, v := range values {
			if token.In(v) || len(name) > 32 && token.In(strings.ToLower(name)) || token.In(decodeBasic(v)) {
				return refusal.New(refusal.TokenLeak, "the header %s"+advice, token.Mask(strings.ToLower(name)))
			}
		}
	}
	return nil
}

func decodeBasic(value string) string {
	const scheme = "Basic "
	if len(value) <= len(scheme) || !strings.EqualFold(value[:len(scheme)], scheme) {
		return ""
	}
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(value[len(scheme):]))
	return string(decoded)
}
