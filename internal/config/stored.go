package config

import (
	"strings"
)

// Stored is the part of the configuration that is kept in the database, and so is the same on every node.
type Stored struct {
	// Revision goes up with each change.
	Revision uint64
	// Services has the file of each service that was added while several nodes served.
	Services map[string]string
	Logins   map[string]Login
}

// StoredPath stands for the file of a stored service.
func StoredPath(service string) string { return "database:" + service }

// A Login is the credential of a tool server that has none of its own, from `zanjir service login`.
type Login struct {
	// URL is the server's. The login serves no other.
	URL string
	// TokenURL is "" if the sign-in gave an access token only.
	TokenURL, ClientID, Resource string
	HasClientSecret, InBody      bool
}

// LoginSecrets names the stored secrets of a service's login: its token, and its client's secret.
func LoginSecrets(service string) (token, client string) {
	return service + "-login", service + "-login-client"
}

// withLogin returns a service's node as if its login had been written there.
func (d *decoder) withLogin(service string, n *node) *node {
	login, ok := d.logins[service]
	if !ok || n.get("credential") != nil || bareURL(d.text(n.get("mcp").get("url"))) != bareURL(login.URL) {
		return n
	}
	b := builder{n.at}
	token, client := LoginSecrets(service)
	credential := pair{b.text("bearer"), b.text("secret:" + token)}
	if login.TokenURL != "" {
		keys := map[string]string{
			"token_url": login.TokenURL, "client_id": login.ClientID, "resource": login.Resource,
			"refresh_token": "secret:" + token,
		}
		if login.HasClientSecret {
			keys["client_secret"] = "secret:" + client
		}
		if login.InBody {
			keys["client_auth"] = "body"
		}
		credential = pair{b.text("oauth2"), b.texts(keys, "")}
	}
	whole := b.mapping(pair{b.text("credential"), b.mapping(credential)})
	for _, given := range n.pairs {
		if given.key.text != "credential" {
			whole.pairs = append(whole.pairs, given)
		}
	}
	return whole
}

func bareURL(text string) string {
	text, _, _ = strings.Cut(text, "?")
	return strings.TrimRight(text, "/")
}
