package api

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

type byName struct {
	Name string `path:"name"`
}

type namedBody[T any] struct {
	Name string `path:"name"`
	Body T
}

func (a *API) adminRoutes() {
	Handle(a, Route{"GET /v1/principals", "listPrincipals", "List principals", ByKey, 0},
		func(ctx context.Context, c identity.Caller, _ *None) (*zanjir.Principals, error) {
			return a.Query.Principals(ctx, c)
		})
	Handle(a, Route{"POST /v1/principals", "addPrincipal", "Add a principal", ByAdmin, http.StatusCreated},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.PrincipalRequest]) (*zanjir.Principal, error) {
			return a.Admin.AddPrincipal(ctx, c, in.Body)
		})
	Handle(a, Route{"PATCH /v1/principals/{name}", "setPrincipal", "Change a role or a ceiling", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *namedBody[zanjir.PrincipalChange]) (*zanjir.Principal, error) {
			return a.Admin.SetPrincipal(ctx, c, in.Name, in.Body)
		})
	Handle(a, Route{"POST /v1/principals/{name}/rotate", "rotateKey", "Give a principal a new key", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *namedBody[*zanjir.KeyRotation]) (*zanjir.Principal, error) {
			return a.Admin.RotateKey(ctx, c, in.Name, *cmp.Or(in.Body, &zanjir.KeyRotation{}))
		})
	Handle(a, Route{"POST /v1/principals/{name}/enable", "enablePrincipal", "Undo a principal's revocation", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *byName) (*zanjir.Principal, error) {
			return a.Admin.EnablePrincipal(ctx, c, in.Name)
		})

	Handle(a, Route{"GET /v1/secrets", "listSecrets", "List the names of secrets", ByAdmin, 0},
		func(ctx context.Context, _ identity.Caller, _ *None) (*zanjir.Secrets, error) {
			return a.Query.Secrets(ctx)
		})
	Handle(a, Route{"PUT /v1/secrets/{name}", "setSecret", "Store a secret", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *namedBody[zanjir.SecretValue]) (*zanjir.Secret, error) {
			return a.Admin.SetSecret(ctx, c, in.Name, in.Body.Value)
		})
	Handle(a, Route{"DELETE /v1/secrets/{name}", "removeSecret", "Delete a secret", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *byName) (*zanjir.Secret, error) {
			return a.Admin.RemoveSecret(ctx, c, in.Name)
		})

	Handle(a, Route{"PUT /v1/services/{name}", "addService", "Write a service's file, and reload", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *namedBody[zanjir.ServiceFile]) (*zanjir.AddedService, error) {
			return a.Node.AddService(ctx, c, in.Name, in.Body)
		})
	Handle(a, Route{"DELETE /v1/services/{name}", "removeService", "Remove a service from the database", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *byName) (*zanjir.Service, error) {
			return a.Node.RemoveService(ctx, c, in.Name)
		})
	Handle(a, Route{"PUT /v1/services/{name}/login", "setLogin", "Store a sign-in to an MCP server", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *namedBody[zanjir.ServiceLogin]) (*zanjir.Secret, error) {
			return a.Node.SetLogin(ctx, c, in.Name, in.Body)
		})
	Handle(a, Route{"POST /v1/profiles", "saveSuggestion", "Write suggested profiles, and reload", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *Body[zanjir.SaveRequest]) (*zanjir.Suggestion, error) {
			s, err := a.Query.Suggest(ctx, c, in.Body.SuggestQuery)
			if err != nil {
				return nil, err
			}
			return s, a.Node.SaveProfiles(ctx, c, s, in.Body.Replace)
		})

	status := func(ctx context.Context, c identity.Caller, _ *None) (*zanjir.Status, error) {
		s, err := a.Node.Status(ctx)
		if err == nil && c.Holder != nil {
			s.Nodes = nil
		}
		return s, err
	}
	Handle(a, Route{"GET /v1/status", "status", "Describe the server", ByEither, 0}, status)
	Handle(a, Route{"POST /v1/reload", "reload", "Read the configuration again", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *None) (*zanjir.Status, error) {
			if err := a.Node.Reload(); err != nil {
				return nil, err
			}
			return status(ctx, c, in)
		})
	Handle(a, Route{"POST /v1/stop", "stop", "Drain and stop the server", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *None) (*zanjir.Status, error) {
			defer a.Node.Stop()
			return status(ctx, c, in)
		})
	Handle(a, Route{"GET /v1/environment", "environment", "What a launcher needs to start a command", ByEither, 0},
		func(context.Context, identity.Caller, *None) (*zanjir.Environment, error) {
			return a.Node.Environment(), nil
		})
}

// openRoutes are those that need no key or token.
func (a *API) openRoutes() {
	a.Mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	a.Mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := a.Node.Ready(r.Context()); err != nil {
			problem.Write(w, problem.From(err, a.Log))
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	a.Mux.HandleFunc("GET /ca.pem", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/x-pem-file")
		_, _ = io.WriteString(w, a.Node.Environment().CA)
	})
}

// ToolRoutes adds the route by which a tool server is imported.
func (a *API) ToolRoutes(list func(ctx context.Context, c identity.Caller, name, config string) (*zanjir.Tools, error)) {
	Handle(a, Route{"POST /v1/services/{name}/tools", "listTools", "Ask an MCP server for its tools, and write nothing", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *namedBody[zanjir.ServiceFile]) (*zanjir.Tools, error) {
			return list(ctx, c, in.Name, in.Body.Config)
		})
}

// ConsoleRoutes adds the way into the console. address says where a link's code is used.
func (a *API) ConsoleRoutes(address func(code, search string) string) {
	Handle(a, Route{"POST /v1/console/links", "consoleLink", "Make a one-time sign-in link for the console", ByKey, http.StatusCreated},
		func(ctx context.Context, c identity.Caller, in *Body[*zanjir.ConsoleLinkRequest]) (*zanjir.ConsoleLink, error) {
			code, expires, err := a.Identity.NewLink(ctx, c)
			return &zanjir.ConsoleLink{URL: address(code, cmp.Or(in.Body, &zanjir.ConsoleLinkRequest{}).Search), ExpiresAt: expires}, err
		})
}
