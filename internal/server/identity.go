package server

import (
	"context"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/server/oauth"
)

func (s *Server) wireIdentity(ctx context.Context) error {
	log := s.options.Log
	s.identity.Parts = identity.Parts{
		Recorder:  s.authority,
		Providers: func() oidc.Providers { return s.catalog.Load().OIDC },
		Verifier:  &oidc.Verifier{Transport: s.gateway.Transport, Secret: s.gateway.Credentials.SigningKey, Now: s.options.Now, Log: log},
	}
	(&oauth.Server{Authority: s.authority, Identity: s.identity, Query: s.query, Log: log}).Mount(s.api.Mux)
	// One task that cannot be read must not keep the server from starting.
	_ = s.applyRules(ctx)
	return nil
}

// applyRules follows each change of the catalog, and each start.
func (s *Server) applyRules(ctx context.Context) error {
	revoked, err := s.authority.ApplyRules(ctx)
	if err != nil {
		s.options.Log.Error("open tasks may exceed the rules under oidc: reload to check them again", "cause", err)
	} else if len(revoked) > 0 {
		s.options.Log.Warn("revoked the tasks that the rules under oidc no longer allow", "tasks", revoked)
	}
	return err
}
