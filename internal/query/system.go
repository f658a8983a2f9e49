package query

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// Principals lists those whose tasks the caller may read.
func (r *Reader) Principals(ctx context.Context, c identity.Caller) (*zanjir.Principals, error) {
	answer := &zanjir.Principals{Principals: []zanjir.Principal{}}
	return answer, r.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		for _, name := range slices.Sorted(maps.Keys(s.System.Principals)) {
			if c.Reads(name) {
				answer.Principals = append(answer.Principals, view.Principal(s.System.Principals[name]))
			}
		}
	})
}

// Secrets lists the names of the stored secrets.
func (r *Reader) Secrets(ctx context.Context) (*zanjir.Secrets, error) {
	answer := &zanjir.Secrets{Secrets: []zanjir.Secret{}}
	return answer, r.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		for _, name := range slices.Sorted(maps.Keys(s.System.Secrets)) {
			answer.Secrets = append(answer.Secrets, zanjir.Secret{Name: name, UpdatedAt: s.System.Secrets[name].Shown()})
		}
	})
}

// Began returns when the ledger's history begins.
func (r *Reader) Began(ctx context.Context) (began time.Time, err error) {
	err = r.ledger.ReadCached(ctx, task.SystemID, func(s *task.State) { began = s.System.Began.Shown() })
	return began, err
}

// Scopes lists the scopes of one service or, given "", of all.
func (r *Reader) Scopes(service string) (*zanjir.Scopes, error) {
	answer := &zanjir.Scopes{}
	var services []string
	for _, s := range r.catalog().Scopes() {
		services = append(services, s.Service)
		if service == "" || service == s.Service {
			answer.Scopes = append(answer.Scopes, zanjir.Scope{
				Name: s.Name, Service: s.Service, Effect: string(s.Effect),
				Fields: append([]string{}, s.Fields...), Routes: append([]string{}, s.Routes...),
			})
		}
	}
	if answer.Scopes == nil {
		return nil, refusal.New(refusal.NotFound, "there is no service %.60q with scopes; the nearest is %s", service,
			permission.Nearest(service, services))
	}
	return answer, nil
}

// Services lists the configured services.
func (r *Reader) Services() *zanjir.Services {
	answer := &zanjir.Services{Services: []zanjir.Service{}}
	c := r.catalog()
	for _, s := range c.Services() {
		answer.Services = append(answer.Services, Service(c, s))
	}
	return answer
}

// Service returns one service.
func Service(c *config.Config, s *catalog.Service) zanjir.Service {
	out := zanjir.Service{Name: s.Name, URL: s.Address(), Credential: s.CredentialName()}
	if s.MCP != nil {
		out.MCP = s.MCP.URL
	}
	for _, scope := range c.Scopes() {
		if scope.Service == s.Name {
			out.Scopes++
		}
	}
	return out
}

// IsCredential reports whether a service has a credential of that name.
func (r *Reader) IsCredential(name string) bool {
	return slices.Contains(r.catalog().CredentialNames(), name)
}
