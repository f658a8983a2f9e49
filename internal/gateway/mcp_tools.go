package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/credential/mask"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/mcp/command"
	"github.com/zanjir/zanjir/internal/mcp/relay"
	"github.com/zanjir/zanjir/internal/refusal"
)

// listTimeout leaves a command such as npx the time to install its server.
const listTimeout = 2 * time.Minute

// Tools asks a tool server for its list, on an operator's behalf. The service
// need not be in force. No tool is called, and no secret is in what is returned.
func (g *Gateway) Tools(ctx context.Context, s *catalog.Service) ([]json.RawMessage, error) {
	if s.MCP.Command != nil && !s.MCP.Confinement.Off {
		return nil, refusal.Fail(refusal.Internal, "a confined command lists its tools only under a grant")
	}
	return g.ToolsUnder(ctx, s, nil)
}

// ToolsUnder is Tools for a confined command, which makes its own requests under a grant.
func (g *Gateway) ToolsUnder(ctx context.Context, s *catalog.Service, grant *zanjir.Issued) ([]json.RawMessage, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, min(listTimeout, s.MCP.Timeout), errors.New("it did not answer in time"))
	defer cancel()
	e := g.currentEgress()
	l := &lister{service: s, transport: decoding{e.services}}
	var tools []json.RawMessage
	var err error
	if s.MCP.Command != nil {
		owner := command.Owner{Service: s.Name}
		session := ""
		var p *command.Process
		if p, session, err = g.commands.Begin(owner, func() (command.Spec, error) {
			spec, err := g.commandOf(ctx, s)
			spec.Life = ctx
			spec.Release = func() {}
			if err == nil {
				err = g.confine(&spec, s, grant, s.MCP.Allow)
			}
			if spec.Cell != nil {
				spec.Cell.Layers += importedLayers
			}
			return spec, err
		}); err == nil {
			defer g.commands.End(owner, session)
			l.transport = p
			l.masker = p.Masker
		}
	} else if s.Credential != nil {
		if l.credential, err = g.Credentials.Resolve(ctx, s.Credential, e.services); err == nil {
			l.masker = l.credential.Masker()
		}
	}
	if err == nil {
		tools, err = relay.Tools(ctx, l, endpoint(s).String())
	}
	if err != nil && refusal.NameOf(err) == "" {
		cause, _ := l.masker.String(cmp.Or(l.diagnose(ctx), err.Error()))
		return nil, refusal.Fail(refusal.UpstreamFailed, "%s gave no list of tools: %s", s.Target, cause)
	}
	return tools, err
}

type lister struct {
	transport  http.RoundTripper
	credential *credential.Credential
	masker     *credential.Masker
	service    *catalog.Service
	// first is the answer to the first request, without its body.
	first *http.Response
}

func (l *lister) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, l.service.MCP.Header)
	if l.credential != nil {
		if err := l.credential.Apply(r); err != nil {
			return nil, err
		}
	}
	resp, err := l.transport.RoundTrip(r)
	if err == nil {
		// Its one error is for a compression, which has been undone.
		_, _ = mask.Response(resp, l.masker)
		l.first = cmp.Or(l.first, resp)
	}
	return resp, err
}

// diagnose says why a server at a URL gave no list, and what to do, or returns "" if it cannot tell.
func (l *lister) diagnose(ctx context.Context) string {
	server := l.service.MCP
	if l.first == nil || server.Endpoint == nil {
		return ""
	}
	login := fmt.Sprintf("`zanjir service login %s --mcp %s`", l.service.Name, server.URL)
	moved, unmoved := server.Endpoint.Parse(l.first.Header.Get("Location"))
	switch status := l.first.StatusCode; {
	case status/100 == 3 && unmoved == nil:
		return fmt.Sprintf("it redirects to %.300s, and no credential follows a redirect: give that address",
			moved.Redacted())
	case status == http.StatusUnauthorized && l.credential != nil:
		return fmt.Sprintf("it answered %s to the credential %s: store a current one, or sign in with %s",
			l.first.Status, l.credential, login)
	case status == http.StatusUnauthorized:
		return fmt.Sprintf("it answered %s: if it wants OAuth, sign in with %s, or else give its token with --secret",
			l.first.Status, login)
	case status/100 == 4 && l.speaksOldSSE(ctx):
		return "it speaks the old HTTP+SSE transport, which zanjir does not: " +
			"give its streamable HTTP address, which often ends in /mcp"
	}
	return ""
}

// speaksOldSSE reports whether a GET brings the event with which the transport of 2024-11-05 begins.
func (l *lister) speaksOldSSE(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, l.service.MCP.Endpoint.String(), nil)
	if err != nil {
		return false
	}
	r.Header.Set("Accept", mcp.EventStream)
	resp, err := l.RoundTrip(r)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	for events := mcp.NewEvents(resp.Body); mcp.MediaType(resp.Header) == mcp.EventStream; {
		if e, err := events.Next(); err != nil || e.Data != nil {
			return e.Field("event") == "endpoint"
		}
	}
	return false
}
