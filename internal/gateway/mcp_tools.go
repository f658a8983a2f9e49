package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/credential/mask"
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
	l := &lister{transport: decoding{e.services}}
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
		cause, _ := l.masker.String(err.Error())
		return nil, refusal.Fail(refusal.UpstreamFailed, "%s gave no list of tools: %s", s.Target, cause)
	}
	return tools, err
}

type lister struct {
	transport  http.RoundTripper
	credential *credential.Credential
	masker     *credential.Masker
}

func (l *lister) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if l.credential != nil {
		if err := l.credential.Apply(r); err != nil {
			return nil, err
		}
	}
	resp, err := l.transport.RoundTrip(r)
	if err == nil {
		// Its one error is for a compression, which has been undone.
		_, _ = mask.Response(resp, l.masker)
	}
	return resp, err
}
