package api

import (
	"context"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

// None is the input of a route that takes nothing.
type None struct{}

// Ask adapts a question that takes its query by value.
func Ask[In, Out any](question func(context.Context, identity.Caller, In) (*Out, error)) func(context.Context, identity.Caller, *In) (*Out, error) {
	return func(ctx context.Context, c identity.Caller, in *In) (*Out, error) { return question(ctx, c, *in) }
}

func (a *API) questionRoutes() {
	Handle(a, Route{"GET /v1/tasks", "listTasks", "List tasks, newest first", ByKey, 0}, Ask(a.Query.Tasks))
	Handle(a, Route{"GET /v1/actions", "listActions", "List actions, oldest first", ByKey, 0}, Ask(a.Query.Actions))
	a.traceRoute()
	Handle(a, Route{"GET /v1/why", "why", "How was a target reached?", ByKey, 0}, Ask(a.Query.Why))
	Handle(a, Route{"GET /v1/hosts", "listHosts", "List the hosts that were reached or tried", ByKey, 0}, Ask(a.Query.Hosts))
	Handle(a, Route{"GET /v1/tasks/{id}", "getTask", "Show one task", ByKey, 0},
		func(ctx context.Context, c identity.Caller, in *byID) (*zanjir.Task, error) {
			return a.Query.Task(ctx, c, in.ID)
		})
	Handle(a, Route{"GET /v1/suggest", "suggest", "Which profiles would have sufficed for these tasks?", ByKey, 0},
		Ask(a.Query.Suggest))
	Handle(a, Route{"POST /v1/simulate", "simulate", "How would these tasks have gone under a profile?", ByKey, 0},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.SimulateRequest]) (*zanjir.Simulation, error) {
			return a.Authority.Simulate(ctx, c, a.Query.Load, in.Body)
		})
	Handle(a, Route{"GET /v1/self", "self", "Who is this, and what may it do?", ByEither, 0},
		func(ctx context.Context, c identity.Caller, _ *None) (*zanjir.Self, error) {
			return a.Query.Self(ctx, c)
		})
	Handle(a, Route{"GET /v1/scopes", "listScopes", "List scopes with their fields and routes", ByEither, 0},
		func(_ context.Context, _ identity.Caller, in *struct {
			Service string `query:"service"`
		}) (*zanjir.Scopes, error) {
			return a.Query.Scopes(in.Service)
		})
	Handle(a, Route{"GET /v1/services", "listServices", "List services", ByEither, 0},
		func(context.Context, identity.Caller, *None) (*zanjir.Services, error) {
			return a.Query.Services(), nil
		})
}

func (a *API) traceRoute() {
	const path = "/v1/trace/{subject}"
	HandleRaw(a, Route{"GET " + path, "trace", "What did a principal, task, grant or step do?", ByKey, 0},
		func(ctx context.Context, c identity.Caller, q *zanjir.TraceQuery) (*huma.StreamResponse, error) {
			trace, err := a.Query.Trace(ctx, c, *q)
			return streamed("application/json", trace.WriteJSON), err
		})
	description := a.huma.OpenAPI()
	schema := description.Components.Schemas.Schema(reflect.TypeFor[zanjir.Trace](), true, "")
	description.Paths[path].Get.Responses["200"].Content = map[string]*huma.MediaType{"application/json": {Schema: schema}}
}
