package oauth

import (
	"net/http"
	"strings"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/identity/oidc"
)

const (
	authorizationPath = "/oauth/authorize"
	tokenPath         = "/oauth/token"
	introspectionPath = "/oauth/introspect"
	revocationPath    = "/oauth/revoke"
	resourceMetadata  = identity.ResourceMetadata
)

// describeServer names the server as its caller does, so that one node serves
// every name that leads to it. Nothing that it issues holds that name.
func describeServer(w http.ResponseWriter, r *http.Request) {
	origin := identity.Origin(r)
	write(w, http.StatusOK, map[string]any{
		"issuer":                                        origin,
		"token_endpoint":                                origin + tokenPath,
		"introspection_endpoint":                        origin + introspectionPath,
		"revocation_endpoint":                           origin + revocationPath,
		"grant_types_supported":                         []string{exchangeGrant},
		"response_types_supported":                      []string{},
		"token_endpoint_auth_methods_supported":         []string{"none"},
		"introspection_endpoint_auth_methods_supported": []string{"client_secret_basic", "client_secret_post", "Bearer", "DPoP"},
		"revocation_endpoint_auth_methods_supported":    []string{"none", "client_secret_basic", "client_secret_post"},
		"dpop_signing_alg_values_supported":             oidc.Algorithms,
		// MCP's SDKs read no metadata without these two, though there is no response type to ask for.
		"authorization_endpoint":           origin + authorizationPath,
		"code_challenge_methods_supported": []string{"S256"},
	})
}

// refuseSignIn answers a browser that a client has sent here all the same.
func refuseSignIn(w http.ResponseWriter, _ *http.Request) {
	write(w, http.StatusBadRequest, map[string]string{
		"error": "unsupported_response_type",
		"error_description": "zanjir has no sign-in for agents: " +
			"start this one with `zanjir run`, and have it send ZANJIR_TOKEN",
	})
}

// describeResource answers alike for any name, so that a stranger learns nothing of the catalog.
func describeResource(w http.ResponseWriter, r *http.Request) {
	origin := identity.Origin(r)
	write(w, http.StatusOK, map[string]any{
		"resource":                          origin + strings.TrimPrefix(r.URL.EscapedPath(), resourceMetadata),
		"authorization_servers":             []string{origin},
		"bearer_methods_supported":          []string{"header"},
		"dpop_signing_alg_values_supported": oidc.Algorithms,
	})
}
