package server

import (
	"context"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/refusal"
)

// SetLogin implements api.Node.
func (s *Server) SetLogin(
	ctx context.Context, c identity.Caller, name string, l zanjir.ServiceLogin,
) (*zanjir.Secret, error) {
	kind, _, _ := strings.Cut(strings.ToLower(l.ClientID), ":")
	// What is trimmed on loading could hide a source's prefix.
	plain := !strings.ContainsFunc(l.ClientID, func(r rune) bool { return r <= ' ' || r > '~' })
	switch {
	case !catalog.ValidServiceName(name):
		return nil, errServiceName
	case l.TokenURL != "" && (!oidc.Secure(l.TokenURL) || l.ClientID == ""):
		return nil, refusal.New(refusal.InvalidRequest, "a refresh token needs a client's id, and an https token endpoint")
	case !plain || kind == "secret" || kind == "env" || kind == "file" || kind == "exec":
		// The authorization server chose it, and would be sent what it names.
		return nil, refusal.New(refusal.InvalidRequest, "the client's id would be read as a source: register another")
	}
	token, client := config.LoginSecrets(name)
	if l.ClientSecret != "" {
		if _, err := s.admin.SetSecret(ctx, c, client, l.ClientSecret); err != nil {
			return nil, err
		}
	}
	secret, err := s.admin.SetSecret(ctx, c, token, l.Token)
	if err != nil {
		return nil, err
	}
	return secret, s.changeStored(ctx, func(stored *config.Stored) {
		stored.Logins[name] = config.Login{
			URL: l.URL, TokenURL: l.TokenURL, ClientID: l.ClientID, Resource: l.Resource,
			HasClientSecret: l.ClientSecret != "", InBody: l.ClientAuth == "body",
		}
	})
}
