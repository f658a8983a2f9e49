package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/mcp/command"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/token"
)

const mcpPrefix = "/mcp/"

// serveMCPDoor is /mcp/SERVICE.
func (g *Gateway) serveMCPDoor(w http.ResponseWriter, r *http.Request) {
	in := &inbound{w: w, r: r, egress: g.currentEgress()}
	name := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, mcpPrefix), "/")
	service, known := in.egress.config.Service(name)
	var err error
	if in.holder, err = g.holder(r, service); err != nil {
		if refusal.CodeOf(err) == refusal.Unauthenticated {
			w.Header().Set("WWW-Authenticate", identity.Challenge(r))
		}
		g.refuse(w, err, false)
		return
	}
	switch {
	case !known || service.MCP == nil:
		in.doorRefusal = refusal.New(refusal.NoRoute, "there is no MCP service %.60q: `zanjir service list` lists the services", name)
	case !localOrigin(r.Header.Get("Origin")):
		in.doorRefusal = refusal.New(refusal.Forbidden, "the MCP door serves no web page but one on loopback: send no Origin")
	default:
		r.Header.Del("Origin")
		in.toolServer = service
	}
	r.URL.Host = ""
	g.serve(in)
}

// localOrigin keeps out a page whose name has been pointed at the gateway.
func localOrigin(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname())
	return origin == "" || u.Hostname() == "localhost" || address.IsLoopback()
}

// A toolRequest is one HTTP request to a tool server: a POST of a message, a GET
// of the server's own messages, or the DELETE of a session.
type toolRequest struct {
	*inbound
	gateway *Gateway
	service *catalog.Service
	message *catalog.Message
	// body is the message as it goes upstream.
	body []byte
	// blanked says that it held a zanjir token or key.
	blanked   bool
	stateless bool
	// session is the upstream's own id, and process is the session's if the service is a command.
	session string
	process *command.Process
	// held is what the grant may use, with an approval or without. It is known only for what is no action.
	held permission.Set
}

// serve decides a request to a tool server, whichever door it came by.
func (t *toolRequest) serve() {
	g := t.gateway
	ctx := t.r.Context()
	if t.cut {
		ctx = context.WithoutCancel(ctx)
	}
	if t.r.ProtoMajor == 1 && t.r.ContentLength != int64(len(t.body)) && t.message.Refusal != nil {
		// Otherwise net/http waits for the rest of the body before it answers.
		t.w.Header().Set("Connection", "close")
	}
	if t.message.Scope == "" && t.holder.Placement.Basis == task.Unplaced {
		// An agent shakes hands and lists tools once, for all of its sub-agents.
		t.holder = t.holder.AsHost()
	}
	if t.request.Refusal == nil {
		// What is no action needs its proof too, and a session is not found without one.
		err := g.Authority.Prove(ctx, t.holder)
		if err == nil {
			err = t.findSession()
		}
		if err == nil && t.message.Scope == "" {
			if err = t.pass(ctx, t.w); err == nil {
				return
			}
		}
		t.request.Refusal = t.denial(err)
		if err != nil && t.request.Refusal == nil {
			t.refuse(t.w, err)
			return
		}
	}
	permit, err := g.permit(ctx, t.inbound)
	if err != nil {
		t.refuse(t.w, err)
		return
	}
	t.forward(permit.Context(), permit)
}

func (t *toolRequest) read() {
	c := t.egress.config
	r := t.r
	if r.Method != http.MethodPost {
		t.message = &catalog.Message{Call: catalog.Call{Service: t.service, Target: t.service.Target}}
		return
	}
	var err error
	// A body that breaks off is no message, whatever its start may look like.
	if t.body, err = io.ReadAll(io.LimitReader(r.Body, c.BodyLimit+1)); err != nil {
		t.body = nil
	}
	// Before it is read, so that what is judged is what is sent.
	t.blanked, _ = token.Blank(t.body)
	t.message = c.ReadMessage(t.service, t.body)
}

// describe adds what only the message says, and leaves in it only what may go upstream.
func (t *toolRequest) describe(req *authority.Request) {
	m := t.message
	t.stateless = mcp.Stateless(cmp.Or(t.r.Header.Get(mcp.VersionHeader), m.Meta(mcp.VersionKey)))
	if m.Refusal == nil {
		m.Refuse(mcp.HeaderMismatch, t.checkMirrors())
		m.Refuse(mcp.HeaderMismatch, t.checkParams())
		t.dropOwnMeta()
		if t.stateless && !t.service.MCP.OwnJobs() {
			t.body = mcp.DeclineJobs(t.body)
		}
		m.Refuse(0, leakInMessage(t.body))
	}
	req.Refusal = m.Refusal
	req.Outlasts = true
	req.Action.Method = cmp.Or(m.Method, t.r.Method)
	if t.service.MCP.Command != nil {
		req.Action.Credential = t.service.MCP.Env.Name()
	}
	t.claim(req)
}

// denial returns err if it is one to record. A lost session only tells the client
// to begin again, and clients reopen streams and end sessions by themselves.
func (t *toolRequest) denial(err error) *refusal.Error {
	switch code := refusal.CodeOf(err); {
	case code == refusal.NotFound, code != refusal.Forbidden && t.r.Method != http.MethodPost:
		return nil
	}
	return refusal.In(err)
}

// pass serves what is no action, for as long as the grant lives, or returns why not.
func (t *toolRequest) pass(ctx context.Context, w http.ResponseWriter) (err error) {
	g := t.gateway
	if t.held, err = g.Authority.Admit(ctx, t.holder, t.service.Name); err != nil {
		return err
	}
	live, release, err := g.Authority.WatchService(ctx, t.holder, t.service.Name)
	if err != nil {
		return err
	}
	defer release()
	switch method := t.r.Method; {
	case method == http.MethodDelete && t.service.MCP.Command != nil && g.commands.End(t.owner(), t.session):
		w.WriteHeader(http.StatusNoContent)
	case t.message.Method == mcp.Ping:
		w.Header().Set("Content-Type", mcp.JSON)
		_, _ = w.Write(mcp.Result(json.RawMessage(t.message.ID), struct{}{}))
	case method == http.MethodPost && t.message.Method == "" && !t.takeAwaited():
		w.WriteHeader(http.StatusAccepted)
	case method == http.MethodPost, t.session != "" && (method == http.MethodGet || method == http.MethodDelete && t.process == nil):
		if err := t.recordSession(ctx); err != nil {
			return err
		}
		t.forward(live, nil)
	default:
		// Without a session, a GET could only bring the messages of other tasks.
		w.Header().Set("Allow", http.MethodPost)
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
	return nil
}
