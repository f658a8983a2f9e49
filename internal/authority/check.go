package authority

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// Check says whether a request would pass under the caller's grant or, for a
// principal, under its ceiling. It records nothing and resolves no name.
func (a *Authority) Check(ctx context.Context, c identity.Caller, q zanjir.CheckRequest) (*zanjir.Verdict, error) {
	req, err := http.NewRequestWithContext(ctx, strings.ToUpper(q.Method), strings.TrimSpace(q.URL), strings.NewReader(q.Body))
	if err != nil || req.URL.Host == "" || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return nil, refusal.New(refusal.InvalidRequest, "give a method and a whole URL, such as GET https://example.com/")
	}
	if q.Body != "" {
		req.Header.Set("Content-Type", cmp.Or(q.ContentType, "application/json"))
	}
	cat := a.catalog()
	call := cat.Classify(req)
	if call.Endpoint {
		call = cat.ReadMessage(call.Service, []byte(q.Body)).Call
		if q.Body == "" || call.Scope == "" && call.Refusal == nil {
			return nil, refusal.New(refusal.InvalidRequest, "%s is an MCP server: give as the body the message that calls a tool, reads a resource or gets a prompt", call.Service.Name)
		}
	}
	r := Describe(cat, req.Method, call)
	if c.Holder != nil {
		r.Holder = *c.Holder
		err = a.try(ctx, r)
	} else {
		err = a.tryCeiling(ctx, c, r)
	}
	fields, _ := condense(cloneFields(r.Action.Fields, permission.MaxCombinations), func(string) int { return maxValue })
	v := &zanjir.Verdict{Decision: "allow", Scope: r.Action.Scope, Target: r.Action.Target, Fields: view.Fields(fields)}
	if r.Refusal == nil {
		v.Needed = task.Needed(v.Scope, fields, nil)
	}
	why, denied := errors.AsType[*refusal.Error](err)
	if !denied || why.Code == refusal.LedgerUnavailable {
		return v, err
	}
	v.Decision = "deny"
	v.Reason = string(why.Code)
	v.Detail = clean(why.Detail)
	v.Needed = cmp.Or(why.Needed, v.Needed)
	return v, nil
}

func (a *Authority) tryCeiling(ctx context.Context, c identity.Caller, r *Request) error {
	r.prepare()
	if r.Refusal != nil {
		return r.Refusal
	}
	var texts []string
	if err := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		if p := s.System.Principals[c.Principal]; p != nil && !p.Disabled {
			texts = c.Ceiling(p)
		}
	}); err != nil {
		return err
	}
	ceiling, err := permission.ParseSet(texts)
	if err != nil {
		return err
	}
	scope := r.Action.Scope
	var held permission.Set
	for _, p := range ceiling {
		if (permission.Permission{Scope: p.Scope}).Covers(permission.Permission{Scope: scope}) {
			held = append(held, permission.Permission{Scope: scope, Patterns: p.Patterns})
		}
	}
	if !held.Matches(scope, r.Action.Fields) {
		return refusal.New(refusal.ScopeNotGranted, "the ceiling of %s does not admit this request, so no task of its could", c.Principal)
	}
	return nil
}
