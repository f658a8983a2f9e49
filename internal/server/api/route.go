package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

// Access says who may call a route: a token, a key of at least some role, or either.
type Access struct {
	Token bool
	Role  identity.Role
}

// The usual kinds of access.
var (
	ByToken  = Access{Token: true}
	ByKey    = Access{Role: identity.Member}
	ByEither = Access{Token: true, Role: identity.Member}
	ByAdmin  = Access{Role: identity.Admin}
)

func (access Access) admit(c identity.Caller) error {
	switch {
	case c.Holder != nil && access.Token:
		return nil
	case access.Role == "":
		return refusal.New(refusal.Forbidden, "this needs a grant's token, not a principal's key: open a task first, with `zanjir run` or POST /v1/tasks")
	default:
		return c.Require(access.Role)
	}
}

// A Route describes one operation.
type Route struct {
	// Pattern is a method and a path, such as "GET /v1/tasks/{id}".
	Pattern     string
	ID, Summary string
	Access      Access
	// Status is that of a success, if it is not 200.
	Status int
}

// A Body is the input of a route that takes only JSON.
type Body[T any] struct{ Body T }

type callerKey struct{}

// Handle adds a route whose answer is JSON.
func Handle[In, Out any](a *API, r Route, handle func(context.Context, identity.Caller, *In) (*Out, error)) {
	HandleRaw(a, r, func(ctx context.Context, c identity.Caller, in *In) (*Body[*Out], error) {
		out, err := handle(ctx, c, in)
		return &Body[*Out]{out}, err
	})
}

// HandleRaw adds a route whose answer is any of huma's outputs, such as a stream.
func HandleRaw[In, Out any](a *API, r Route, handle func(context.Context, identity.Caller, *In) (*Out, error)) {
	if r.Access == (Access{}) {
		panic(fmt.Sprintf("the route %s does not say who may call it", r.Pattern))
	}
	method, path, _ := strings.Cut(r.Pattern, " ")
	op := huma.Operation{
		Method: method, Path: path, OperationID: r.ID, Summary: r.Summary, DefaultStatus: r.Status,
		// huma refuses a body that reaches its limit.
		MaxBodyBytes: maxBody + 1,
		Middlewares:  huma.Middlewares{a.authenticate(r.Access), a.account(r.ID)},
		Responses: map[string]*huma.Response{"default": {Description: "A refusal", Content: map[string]*huma.MediaType{
			problem.ContentType: {Schema: a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[Error](), true, "")},
		}}},
	}
	if r.Access.Role != "" {
		op.Security = append(op.Security, map[string][]string{"key": {string(r.Access.Role)}})
	}
	if r.Access.Token {
		op.Security = append(op.Security, map[string][]string{"token": {}})
	}
	huma.Register(a.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, ctx.Value(callerKey{}).(identity.Caller), in)
		if err != nil {
			return nil, (*Error)(problem.From(err, a.Log))
		}
		return out, nil
	})
}

// authenticate runs before the body is read.
func (a *API) authenticate(access Access) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		c, err := a.Identity.Sender(r, identity.Bearer(r.Header))
		if err == nil {
			err = access.admit(c)
		}
		if err != nil {
			problem.Write(w, problem.From(err, a.Log))
			return
		}
		// Bodies are JSON whatever they are labelled, as `curl -d` labels them a form.
		r.Header.Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		next(huma.WithValue(ctx, callerKey{}, c))
	}
}

// streamed is an answer that is written as it is made.
func streamed(contentType string, write func(io.Writer) error) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(out huma.Context) {
		out.SetHeader("Content-Type", contentType)
		if write(out.BodyWriter()) != nil {
			// The status has gone out, so only a broken answer can say that this is not all.
			panic(http.ErrAbortHandler)
		}
	}}
}
