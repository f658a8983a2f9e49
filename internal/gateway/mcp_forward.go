package gateway

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential/mask"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A toolExchange is an exchange whose answer is read message by message. It has
// no permit if the request is no action.
type toolExchange struct {
	*exchange
	request *toolRequest
	ctx     context.Context
	// session is the upstream's id of the session that the answer is in.
	session string
	// silence ends ctx if the server says nothing for too long. It is nil for a stream that only listens.
	silence *time.Timer
	// answered says that the request has had its response, and succeeded that this was a result.
	answered, succeeded bool
	// broken says that the gateway has had to answer for the server.
	broken bool
	// pending is set for a call that may outlast its request.
	pending *pendingCall
}

func (t *toolRequest) forward(live context.Context, p *authority.Permit) {
	g := t.gateway
	server := t.service.MCP
	ctx, cancel := context.WithCancelCause(live)
	defer cancel(nil)
	// A permit outlasts its client, but the exchange does not.
	defer context.AfterFunc(t.r.Context(), func() { cancel(nil) })()
	x := &toolExchange{request: t, ctx: ctx, exchange: &exchange{
		gateway: g, in: t.r, reply: newReply(live, t.inbound), call: t.message.Call, permit: p, transport: decoding{t.egress.services},
	}}
	x.reply.uploaded.Store(true)
	x.reply.backlog.cut = ctx.Done()
	x.reply.masked.Store(t.blanked)
	x.call.Upstream = endpoint(t.service)
	if t.r.Method == http.MethodGet || t.message.Method == mcp.Listen {
		// It would never end by itself, and so would hold up a drain.
		defer context.AfterFunc(g.draining, func() { cancel(errDraining) })()
	} else {
		x.silence = time.AfterFunc(server.Timeout, func() {
			cancel(refusal.Fail(refusal.UpstreamFailed, "%s said nothing for %s: if it needs longer, raise mcp.timeout", t.service.Target, server.Timeout))
		})
		defer x.silence.Stop()
	}
	whole := false
	defer func() { x.end(whole) }()
	if err := x.connect(); err != nil {
		x.fail(x.reply, t.r, err)
		return
	}
	x.expect()
	proxy := httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x.exchange, ModifyResponse: x.adapt, ErrorHandler: x.fail,
		BufferPool: buffers, ErrorLog: silent,
	}
	proxy.ServeHTTP(x.reply, t.r.WithContext(ctx))
	whole = true
}

// endpoint returns a copy of a tool server's URL. A command's only fills the place.
func endpoint(s *catalog.Service) *url.URL {
	return new(*cmp.Or(s.MCP.Endpoint, &url.URL{Scheme: "mcp", Host: s.Name, Path: "/"}))
}

var errDraining = refusal.Fail(refusal.LedgerUnavailable, "the gateway is stopping: try again")

// connect finds the way to the server, and what must not come back from it.
func (x *toolExchange) connect() error {
	if t := x.request; t.service.MCP.Command != nil {
		if err := t.findProcess(x.ctx); err != nil {
			return err
		}
		x.transport = t.process
		x.reply.masker = t.process.Masker
	}
	return x.resolve(x.ctx, x.request.egress)
}

// rewrite sends the message as it was read, and no header by which it could be read otherwise.
func (x *toolExchange) rewrite(pr *httputil.ProxyRequest) {
	out := pr.Out
	t := x.request
	out.Body = nil
	out.ContentLength = int64(len(t.body))
	out.TransferEncoding = nil
	out.Trailer = nil
	x.exchange.rewrite(pr)
	for name := range out.Header {
		// Some servers read an underscore as a dash.
		if strings.HasPrefix(name, "Mcp") && strings.Contains(name, "_") && !strings.HasPrefix(name, mcp.ParamPrefix) {
			delete(out.Header, name)
		}
	}
	for _, name := range []string{mcp.SessionHeader, "Content-Encoding", "Upgrade", "Connection", "Expect"} {
		out.Header.Del(name)
	}
	maps.Copy(out.Header, t.service.MCP.Header)
	out.Header.Set("Accept-Encoding", "identity")
	if t.session != "" {
		out.Header.Set(mcp.SessionHeader, t.session)
	}
	if t.body != nil {
		out.Header.Set("Content-Type", mcp.JSON)
		// With this, the transport tries again if a kept connection has closed before it took a byte.
		out.GetBody = func() (io.ReadCloser, error) { return &counted{io.NopCloser(bytes.NewReader(t.body)), &x.sent}, nil }
		out.Body, _ = out.GetBody()
	}
}

// decoding undoes the compression that some servers apply unasked.
type decoding struct{ http.RoundTripper }

func (d decoding) RoundTrip(out *http.Request) (*http.Response, error) {
	resp, err := d.RoundTripper.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	if err := mask.Decode(resp); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

func (x *toolExchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	x.request.answer(w, x.giveUp(err))
}

// giveUp returns the problem with which the gateway answers for the server.
func (x *toolExchange) giveUp(err error) *zanjir.Error {
	x.broken = true
	return x.explain(x.ctx, err)
}

func (x *toolExchange) end(whole bool) {
	t := x.request
	switch {
	case x.permit == nil:
		x.reply.done()
		x.noteCancellation()
	case x.goesOn():
		x.leavePending(whole)
	default:
		x.gateway.pending.remove(x.pending)
		x.permit.Finish(x.conclude(whole || x.answered))
	}
	if t.process != nil && t.message.Method == mcp.Initialize && !x.succeeded {
		go x.gateway.commands.End(t.owner(), t.session)
	}
}
