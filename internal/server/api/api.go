// Package api is the JSON API. It adds no rule of its own but who may call each
// route, which Handle makes every route state.
package api

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/gateway"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

const maxBody = 1 << 20

// jsonFormat allows for the byte order mark of a body that was saved on Windows.
var jsonFormat = huma.Format{
	Marshal:   huma.DefaultJSONFormat.Marshal,
	Unmarshal: func(body []byte, v any) error { return json.Unmarshal(textfile.Decode(body), v) },
}

// A Node is the running server, as far as the API shows and steers it.
type Node interface {
	Keeper
	Status(ctx context.Context) (*zanjir.Status, error)
	Environment() *zanjir.Environment
	Ready(ctx context.Context) error
	Reload() error
	Stale(caller zanjir.Variables) *zanjir.Stale
	AddService(ctx context.Context, c identity.Caller, name string, f zanjir.ServiceFile) (*zanjir.AddedService, error)
	RemoveService(ctx context.Context, c identity.Caller, name string) (*zanjir.Service, error)
	SetLogin(ctx context.Context, c identity.Caller, name string, l zanjir.ServiceLogin) (*zanjir.Secret, error)
	// SaveProfiles puts a suggestion in force, and sets its File.
	SaveProfiles(ctx context.Context, c identity.Caller, s *zanjir.Suggestion, replace bool) error
	Stop()
}

// Options are the parts that the API is made of.
type Options struct {
	Authority *authority.Authority
	Admin     *authority.Admin
	Gateway   *gateway.Gateway
	Query     *query.Reader
	Identity  *identity.Authenticator
	Node      Node
	Log       *slog.Logger
}

// An API is an http.Handler.
type API struct {
	Options
	// Mux takes the routes that are not JSON, and so are not in the description.
	Mux  *http.ServeMux
	huma huma.API
}

// New returns the API with its core routes.
func New(o Options) *API {
	a := &API{Options: o, Mux: http.NewServeMux()}
	a.huma = humago.New(a.Mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "zanjir", Version: "1", Description: "Task grants for AI agents, and the record of what they did."},
			Components: &huma.Components{
				Schemas: huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
				SecuritySchemes: map[string]*huma.SecurityScheme{
					"key":   {Type: "http", Scheme: "bearer", Description: "A principal's key, zk_…"},
					"token": {Type: "http", Scheme: "bearer", Description: "A grant's token, zt_…"},
				},
			},
		},
		OpenAPIPath: "/v1/openapi", Formats: map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat}, DefaultFormat: "application/json",
		RejectUnknownQueryParameters: true,
		Transformers:                 []huma.Transformer{finishProblem},
	})
	a.Mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		problem.Write(w, problem.From(refusal.New(refusal.NotFound, "there is no %.10s %.100s: /v1/openapi.json describes the API", r.Method, r.URL.Path), a.Log))
	})
	a.grantRoutes()
	a.blockRoutes()
	a.questionRoutes()
	a.approvalRoutes()
	a.adminRoutes()
	a.upkeepRoutes()
	a.openRoutes()
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.Mux.ServeHTTP(w, r) }
