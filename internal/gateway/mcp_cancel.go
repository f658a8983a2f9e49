package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"

	"github.com/zanjir/zanjir/internal/mcp"
)

// canceller returns what tells the server to stop a pending call. It keeps nothing of the call's body.
func (x *toolExchange) canceller() func() {
	t := x.request
	message := mcp.Cancellation(json.RawMessage(t.message.ID))
	header := http.Header{
		"Content-Type": {mcp.JSON}, "Accept": {mcp.JSON + ", " + mcp.EventStream},
		mcp.VersionHeader: t.r.Header[mcp.VersionHeader], "Authorization": t.r.Header["Authorization"],
	}
	if job := x.pending.name.job; job != "" {
		message = mcp.JobCancellation(job, mcp.ParseObject(t.body).Object("params", "_meta"))
		if t.stateless {
			header.Set(mcp.MethodHeader, mcp.CancelJob)
			header.Set(mcp.NameHeader, mcp.EncodeHeader(job))
		}
	}
	if t.session != "" {
		header.Set(mcp.SessionHeader, t.session)
	}
	maps.Copy(header, t.service.MCP.Header)
	url := endpoint(t.service).String()
	spec := x.call.Credential()
	g := x.gateway
	transport := x.transport
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), timeouts.dial)
		defer cancel()
		out, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(message))
		if err != nil {
			return
		}
		out.Header = header
		if spec != nil {
			// The call's own may have expired by now.
			credential, err := g.Credentials.Resolve(ctx, spec, g.Transport())
			if err != nil || credential.Apply(out) != nil {
				return
			}
		}
		if resp, err := transport.RoundTrip(out); err == nil {
			_ = resp.Body.Close()
		}
	}
}
