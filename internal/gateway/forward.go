package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/credential/mask"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/task"
)

// An exchange is one allowed request on its way upstream, and its answer on the way back.
type exchange struct {
	gateway    *Gateway
	in         *http.Request
	reply      *reply
	call       catalog.Call
	permit     *authority.Permit // nil for an MCP message that is no action
	transport  http.RoundTripper
	credential *credential.Credential
	model      *modelCall // nil but for a model call

	sent, received atomic.Uint64
	bodyDigest     atomic.Pointer[task.Hash]
	outcome        task.Outcome
	masked         func() bool
	// long says that the answer is known to fill more than one ordinary buffer.
	long bool
}

func (g *Gateway) forward(in *inbound, p *authority.Permit) {
	w := in.w
	r := in.r
	e := in.egress
	call := in.call
	x := &exchange{gateway: g, in: r, reply: newReply(p.Context(), in), call: call, permit: p, transport: e.web}
	x.reply.masked.Store(in.blanked)
	if in.model != nil {
		x.model = in.model
		x.model.Allowed(p.Grant, p.Among, p.Step, p.Head.Seq)
	}
	whole := false
	// A stream that breaks ends in a panic, which tells the client that it is cut short.
	defer func() { p.Finish(x.conclude(whole)) }()
	if call.Service != nil {
		x.transport = e.services
		if err := x.resolve(p.Context(), e); err != nil {
			x.fail(x.reply, r, err)
			return
		}
	}
	if r.ContentLength != 0 {
		// An upstream may begin its answer before it has all of the request.
		_ = http.NewResponseController(w).EnableFullDuplex()
	}
	proxy := httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x, ModifyResponse: x.stamp, ErrorHandler: x.fail,
		BufferPool: x, ErrorLog: silent,
	}
	proxy.ServeHTTP(x.reply, r.WithContext(p.Context()))
	whole = true
}

// resolve finds the secrets that go to a service, and so must not come back from it.
func (x *exchange) resolve(ctx context.Context, e *egress) (err error) {
	if spec := x.call.Credential(); spec != nil {
		if x.credential, err = x.gateway.Credentials.Resolve(ctx, spec, e.services); err != nil {
			return err
		}
		x.reply.masker = x.credential.Masker()
	}
	if x.permit != nil {
		x.reply.masker = x.reply.masker.With(x.permit.HopToken)
	}
	return nil
}

// silent takes the proxy's reports of broken streams, which are in their outcomes.
var silent = log.New(io.Discard, "", 0)

func (x *exchange) rewrite(pr *httputil.ProxyRequest) {
	out := pr.Out
	out.URL = x.call.Upstream
	out.Host = ""
	if x.call.Service == nil {
		out.Host = x.in.Host
	}
	// ReverseProxy has dropped these, but they are the client's to send.
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := pr.In.Header[name]; ok {
			out.Header[name] = values
		}
	}
	// After any other switch of protocol, further requests would pass unseen.
	if upgrade := out.Header.Get("Upgrade"); upgrade != "" && !strings.EqualFold(upgrade, "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	} else if upgrade != "" && x.reply.masker != nil {
		// An echo of the credential could not be seen in compressed frames.
		out.Header.Del("Sec-WebSocket-Extensions")
	}
	if x.model != nil {
		out.Header.Set("Accept-Encoding", "identity") // so that each tool call is read before it passes
	}
	if out.Body != nil {
		dropOwnHeaders(out.Trailer)
		x.blankTokens(out)
		out.Body = &upload{counted{out.Body, &x.sent}, x.in, out.Trailer, &x.reply.uploaded}
	}
}

// RoundTrip adds what only the gateway may, last of all, and sends the request.
func (x *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	if x.credential != nil {
		if secret := x.credential.PathValue(); secret != "" && x.call.Service.MCP == nil {
			out.URL = x.call.UpstreamWith(secret)
		}
		if err := x.applyCredential(out); err != nil {
			return nil, err
		}
		x.reply.masker = x.reply.masker.With(x.credential.Signature(out))
	}
	if x.permit != nil {
		if x.permit.HopToken != "" {
			out.Header[tokenHeader] = []string{x.permit.HopToken}
		}
		if err := x.attribute(out); err != nil {
			return nil, err
		}
	}
	resp, err := x.transport.RoundTrip(notingAddresses(&x.outcome, out))
	if err != nil {
		return nil, err
	}
	x.outcome.Status = uint64(resp.StatusCode)
	if resp.StatusCode == http.StatusUnauthorized && x.credential != nil {
		x.credential.Rejected()
	}
	answer, err := x.receive(out, resp)
	if err != nil {
		_ = resp.Body.Close()
	}
	return answer, err
}

// receive returns the answer as the agent may see it.
func (x *exchange) receive(out *http.Request, resp *http.Response) (_ *http.Response, err error) {
	conn, switched := resp.Body.(io.ReadWriteCloser)
	switch asked := out.Header.Get("Upgrade"); {
	case resp.StatusCode == http.StatusSwitchingProtocols && (!switched || asked == "" || !strings.EqualFold(asked, resp.Header.Get("Upgrade"))):
		return nil, errors.New("it switched to a protocol that was not asked for")
	case resp.StatusCode == http.StatusProxyAuthRequired:
		// The agent would take this for a verdict on its own token.
		return nil, errors.New("a proxy on the way wants a login: check network.proxy")
	case switched:
		resp.Body = &countedConn{counted{conn, &x.received}, conn, &x.sent}
	case resp.Body != http.NoBody:
		resp.Body = &gathered{&counted{resp.Body, &x.received}, &x.reply.backlog}
	}
	dropOwnHeaders(resp.Header)
	x.call.MendAnswer(resp.Header)
	dropOwnHeaders(resp.Trailer)
	d := &download{from: resp, to: *resp, reply: x.reply}
	d.to.Trailer = resp.Trailer.Clone()
	if x.masked, err = mask.Response(resp, x.reply.masker, x.call.Masked()...); err != nil {
		return nil, err
	}
	x.long = resp.ContentLength > bufferSize
	d.ReadCloser = resp.Body
	if x.model != nil {
		d.ReadCloser = x.model.listen(resp)
	}
	d.to.Body = d
	d.to.ContentLength = resp.ContentLength
	if switched {
		d.to.Body = resp.Body
	}
	if len(d.to.Trailer) > 0 && x.in.ProtoMajor == 1 {
		// HTTP/1.1 has trailers only after chunks.
		resp.Header.Del("Content-Length")
	}
	return &d.to, nil
}

// stamp names the record, once the upstream's Connection header can no longer remove it.
func (x *exchange) stamp(resp *http.Response) error {
	resp.Header["Zanjir-Action"] = []string{x.permit.ID()}
	return nil
}

// fail answers for an upstream that has not.
func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	problem.Write(w, x.explain(x.permit.Context(), err))
}

// explain says why the upstream has not answered, and notes that in the outcome.
func (x *exchange) explain(live context.Context, err error) *zanjir.Error {
	p := problem.From(unanswered(live, x.call.Target, err), x.gateway.Log)
	if x.permit != nil {
		p.ActionID = x.permit.ID()
	}
	p.Detail, _ = x.reply.masker.String(p.Detail)
	x.outcome.Error = p.Code
	return p
}

// unanswered returns the refusal or the fault for which a request got no answer.
func unanswered(live context.Context, target string, err error) error {
	for _, cause := range []error{context.Cause(live), err} {
		if refusal.NameOf(cause) != "" {
			return cause
		}
	}
	return refusal.Fail(refusal.UpstreamFailed, "the request was allowed, but %s gave no usable answer: %v", target, err)
}

// conclude lets go of the client, and returns the outcome.
func (x *exchange) conclude(whole bool) task.Outcome {
	x.reply.done()
	o := x.outcome
	o.Sent = x.sent.Load()
	if digest := x.bodyDigest.Load(); digest != nil {
		o.BodyDigest = *digest
	}
	o.Received = x.received.Load()
	if x.model != nil {
		o.Usage = x.model.usage()
	}
	o.Masked = x.reply.masked.Load() || x.masked != nil && x.masked()
	switch cut := refusal.NameOf(context.Cause(x.permit.Context())); {
	case whole && o.Error == "" && o.Status != http.StatusSwitchingProtocols:
	case cut != "":
		o.Error = cut
	case (!whole || o.Error == string(refusal.UpstreamFailed)) && x.in.Context().Err() != nil:
		o.Error = "client_gone"
	case !whole:
		o.Error = cmp.Or(o.Error, string(refusal.UpstreamFailed))
	}
	return o
}
