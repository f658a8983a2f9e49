package gateway

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
)

// Check says what a door would say to a request, under the caller's grant or, for a
// principal, under its ceiling. It sends and records nothing.
func (g *Gateway) Check(ctx context.Context, c identity.Caller, q zanjir.CheckRequest) (*zanjir.Verdict, error) {
	r, err := http.NewRequestWithContext(ctx, strings.ToUpper(q.Method), strings.TrimSpace(q.URL), strings.NewReader(q.Body))
	if err != nil || r.URL.Host == "" || r.URL.Scheme != "http" && r.URL.Scheme != "https" {
		return nil, refusal.New(refusal.InvalidRequest, "give a method and a whole URL, such as GET https://example.com/")
	}
	if q.Body != "" {
		r.Header.Set("Content-Type", cmp.Or(q.ContentType, "application/json"))
	}
	in := &inbound{r: r, egress: g.currentEgress(), checker: &c}
	g.read(in)
	if in.tool != nil && (q.Body == "" || in.call.Scope == "" && in.call.Refusal == nil) {
		return nil, refusal.New(refusal.InvalidRequest,
			"%s is an MCP server: give as the body the message that calls a tool, reads a resource or gets a prompt",
			in.call.Service.Name)
	}
	g.describe(in)
	d, err := g.decide(ctx, in)
	if err != nil {
		return nil, err
	}
	return in.request.Explain(d), nil
}
