package gateway

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/gateway/lean"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// maxSignedBody is the longest body that is read before it is sent, so that the receipt can sign its digest.
const maxSignedBody = 64 << 10

// attribute says on the wire who acts, and signs it. The request's method, URL and body must not change afterwards.
func (x *exchange) attribute(out *http.Request) error {
	p := x.permit
	service := x.call.Service
	if service != nil && service.Attribution == "none" {
		return nil
	}
	claim := attest.Claim{
		Principal: p.Holder.Pseudonym, Task: p.Holder.Task, Step: p.Step, Scope: x.call.Scope, Head: p.Head,
	}
	if service != nil && service.Attribution != "opaque" {
		claim.Principal = p.Holder.Principal
	}
	// A command gets no HTTP request, and so no query or body to compare.
	if service == nil || service.MCP == nil || service.MCP.Command == nil {
		claim.Content = attest.NewContent()
		if err := x.bind(out, &claim.Content); err != nil {
			return err
		}
	}
	x.gateway.Signer().Attach(out, &claim, p.Time)
	return nil
}

// bind has the digests of the query and the body go into the outcome, and that of a short body into c too.
func (x *exchange) bind(out *http.Request, c *attest.Content) error {
	x.outcome.QueryDigest = c.QueryDigest(out.URL.RawQuery)
	if out.Body == nil || out.Body == http.NoBody {
		return nil
	}
	digester := c.BodyDigester()
	// A client that expects 100 Continue wants the upstream to say whether to send the body at all.
	c.Streamed = out.ContentLength <= 0 || out.ContentLength > maxSignedBody || out.Header.Get("Expect") != ""
	if c.Streamed {
		out.Body = &digested{out.Body, digester, out.ContentLength, &x.bodyDigest}
		return nil
	}
	body, err := io.ReadAll(io.TeeReader(out.Body, digester))
	_ = out.Body.Close()
	// Nothing has been sent yet.
	x.sent.Store(0)
	if err != nil {
		return err
	}
	c.Body = digester.Sum()
	x.bodyDigest.Store(new(c.Body))
	out.Body = lean.InMemory{ReadCloser: &counted{io.NopCloser(bytes.NewReader(body)), &x.sent}}
	return nil
}

// digested is a body that gives its digest once all of it has been read.
type digested struct {
	io.ReadCloser
	digester *attest.Digester
	length   int64
	digest   *atomic.Pointer[task.Hash]
}

func (d *digested) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	_, _ = d.digester.Write(p[:n])
	// An upstream may answer after the last byte, before the transport has looked for more.
	if err == io.EOF || err == nil && d.digester.Size == d.length {
		d.digest.Store(new(d.digester.Sum()))
	}
	return n, err
}
