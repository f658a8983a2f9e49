package gateway

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/zanjir/zanjir/internal/agent/known"
	"github.com/zanjir/zanjir/internal/agent/place"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// This file is the one way from a request to a decision. Every door fills in an inbound and
// then takes the same steps: read, place, describe, decide. So does Check, which has nothing to place.

// An inbound is a request on its way to a decision.
type inbound struct {
	// The door sets these. r's URL is the one that the agent means.
	w      http.ResponseWriter
	r      *http.Request
	holder identity.Holder
	// step is the id of the step that the connection is in, if any.
	step   string
	egress *egress
	// doorRefusal is the door's own reason to refuse, if it has one.
	doorRefusal *refusal.Error
	// toolServer is set by the MCP door, whose URL names a service and no host.
	toolServer *catalog.Service
	// proxyHeader is that with which the connection came to the proxy, or nil at another door.
	proxyHeader http.Header
	// checker is set if the request is only being checked, for that caller.
	checker *identity.Caller

	// claim is the request's share of the node. It is nil if there was none to be had, and for a check.
	claim *quota.Claim

	// read sets these. tool is set for a request to a tool server.
	call catalog.Call
	tool *toolRequest
	// cut says that the body was left unread, because the grant ended or there was no memory for it.
	cut bool
	// buffered counts the bytes of the body that have been read into memory.
	buffered int64

	// model is set by place, for a model call.
	model *modelCall
	// request is set by describe.
	request *authority.Request
	// blanked says that a token was taken out of the body before it was forwarded.
	blanked bool
}

// read finds the request's scope and fields: by its URL or, at a tool server, by its message.
func (g *Gateway) read(in *inbound) {
	c := in.egress.config
	if in.r.URL.Host == "" && in.toolServer == nil {
		in.call = catalog.Call{Path: in.r.URL.EscapedPath()} // The door found no service, and refuses.
		return
	}
	g.whileLive(in, func() {
		if in.toolServer == nil {
			in.call = c.Classify(in.r)
		}
		if in.call.Endpoint {
			in.toolServer = in.call.Service
		}
		if in.toolServer != nil {
			in.tool = &toolRequest{inbound: in, gateway: g, service: in.toolServer}
			in.tool.read()
			in.call = in.tool.message.Call
		}
	})
}

// place moves the holder to the sub-agent and the tool call that the request comes from.
func (g *Gateway) place(in *inbound) {
	about := &place.Request{Method: in.r.Method, ProxyHeader: in.proxyHeader}
	if in.tool != nil {
		about.Meta = in.tool.message.Meta
		about.Arguments = in.tool.message.Arguments
		if in.tool.message.Method == mcp.CallTool {
			about.Tool = in.call.Path
		}
	} else {
		about.URL = in.r.URL
	}
	if in.call.ModelAPI == "" {
		g.Identity.Place(in.r.Context(), &in.holder, about)
		return
	}
	turn := g.Identity.PlaceTurn(in.r.Context(), &in.holder, about, in.r.Header, in.call.Body)
	in.model = &modelCall{Turn: turn, api: in.call.ModelAPI}
}

// describe says what the authority is to decide, and leaves in the request only what may go upstream.
func (g *Gateway) describe(in *inbound) {
	r := in.r
	req := authority.Describe(in.egress.config, r.Method, in.call)
	in.request = req
	req.StepID = in.step
	req.Action.Node = g.node
	req.Action.Client = r.RemoteAddr
	noteTrace(&req.Action, r.Header.Get("Traceparent"))
	nameStep(req, r.Header.Get(stepHeader))
	r.Header.Del("Proxy-Authorization")
	dropOwnHeaders(r.Header)
	if s := in.call.Service; s != nil && s.Credential != nil {
		s.Credential.Strip(r)
		if spec := in.call.Credential(); spec != nil {
			req.Action.Credential = spec.Name()
		}
	} else if carriesOwnCredential(r.Header, s) {
		req.Action.Credential = "own"
	}
	if in.tool != nil {
		in.tool.describe(req)
	}
	if m := in.model; m != nil {
		req.Subagent = m.Subagent
		req.Action.Agent = m.Agent
		req.Action.Reader = m.Reader
		req.Refusal = cmp.Or(m.Refusal, req.Refusal)
	}
	g.redact(in)
	req.Holder = in.holder
	placed := in.holder.Placement
	req.Optional = placed.Basis == task.ByToken && known.IsAgent(placed.Program) && known.Optional(r.Method, in.call.Target, in.call.Path)
	req.Refusal = cmp.Or(in.doorRefusal, leak(r), checkHopByHop(r.Header), req.Refusal)
	// A web host's name is resolved only for a request that would otherwise be
	// allowed, since a lookup alone can carry data out.
	req.Uninspected = in.call.Service == nil && req.Refusal == nil && !in.egress.guard.cleared(in.call.Upstream)
}

// decide asks the authority, and does what it needs meanwhile, until there is a final verdict.
func (g *Gateway) decide(ctx context.Context, in *inbound) (authority.Decision, error) {
	req := in.request
	for {
		d, err := g.ask(ctx, in)
		if err != nil {
			return d, err
		}
		//exhaustive:enforce
		switch d.Verdict {
		case authority.Allowed, authority.Denied:
			return d, nil
		case authority.NeedsInspection:
			req.Inspected(in.egress.guard.inspect(ctx, in.call.Upstream))
		case authority.NeedsFingerprint:
			hash, shown, why := g.fingerprint(in)
			req.Refusal = cmp.Or(in.doorRefusal, why)
			g.Authority.Hold(req, hash, shown, in.waitForApproval())
		case authority.NeedsAnswer:
			g.Authority.Await(ctx, req)
		}
	}
}

func (g *Gateway) ask(ctx context.Context, in *inbound) (authority.Decision, error) {
	if in.checker != nil {
		return g.Authority.Try(ctx, *in.checker, in.request)
	}
	if in.cut {
		// The cut has ended the request's context, but its denial must be recorded.
		ctx = context.WithoutCancel(ctx)
	}
	return g.Authority.Act(ctx, in.request)
}

// permit is decide for a door. Its error is the denial, or a fault.
func (g *Gateway) permit(ctx context.Context, in *inbound) (*authority.Permit, error) {
	d, err := g.decide(ctx, in)
	if err != nil {
		return nil, err
	}
	return d.Permit, d.Denial.OrNil()
}

// serve takes an HTTP request through the pipeline, and forwards it if it is allowed.
func (g *Gateway) serve(in *inbound) {
	claim, crowded := g.Quota.Admit(in.r.Context(), string(in.holder.Task))
	defer claim.Release()
	in.claim = claim
	in.doorRefusal = cmp.Or(crowded, in.doorRefusal)
	g.read(in)
	if in.call.ModelAPI != "" && in.call.Upgrades {
		declineSocket(in.w)
		return
	}
	g.place(in)
	if in.model != nil {
		defer g.endModelCall(in.holder.Task, in.model)
	}
	g.describe(in)
	if in.tool != nil {
		in.tool.serve()
		return
	}
	permit, err := g.permit(in.r.Context(), in)
	if err != nil {
		if in.r.ProtoMajor == 1 && (in.cut || in.r.ContentLength < 0) {
			// Otherwise net/http waits for the rest of the body before it answers.
			in.w.Header().Set("Connection", "close")
		}
		g.refuse(in.w, err, false)
		return
	}
	in.blankCompressed()
	in.releaseOnceSent()
	g.forward(in, permit)
}

// nameStep takes a step as a client gives it: by its id, or by a name.
func nameStep(req *authority.Request, step string) {
	if strings.HasPrefix(step, string(task.StepPrefix)) {
		req.StepID = step
	} else if step != "" {
		req.StepName = step
	}
}

// carriesOwnCredential reports whether the agent sends a credential of its own. service is nil for a web host.
func carriesOwnCredential(h http.Header, service *catalog.Service) bool {
	return h.Get("Authorization") != "" || service != nil && h.Get("X-Api-Key") != ""
}

var traceparent = regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}($|-)`)

// noteTrace records the ids in a W3C traceparent, if that is well formed.
func noteTrace(a *task.Action, value string) {
	if match := traceparent.FindStringSubmatch(value); match != nil {
		a.TraceID = match[1]
		a.SpanID = match[2]
	}
}
