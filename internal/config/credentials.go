package config

import (
	"cmp"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/credential"
)

var credentialKinds = []string{"bearer", "basic", "header", "query", "path", "body", "oauth2", "github_app", "aws"}

// credential reads the credential of a service, which may have none.
func (d *decoder) credential(service *node) *credential.Spec {
	n := service.get("credential")
	if n == nil {
		return nil
	}
	if n.shape != sequence {
		return d.oneCredential(service, n)
	}
	var parts []*credential.Spec
	for _, item := range n.items {
		parts = append(parts, d.oneCredential(service, item))
	}
	if d.err != nil {
		return nil
	}
	spec, err := credential.Several(parts)
	d.check(n, err)
	return spec
}

func (d *decoder) oneCredential(service, n *node) *credential.Spec {
	d.keys(n, credentialKinds...)
	if len(n.pairs) != 1 {
		d.fail(n, `a credential is one of %s, as in {bearer: "secret:NAME"}`, strings.Join(credentialKinds, ", "))
		return nil
	}
	kind := n.pairs[0].key.text
	n = d.need(n, kind)
	var spec *credential.Spec
	var err error
	switch kind {
	case "bearer":
		spec, err = credential.Bearer(d.source(n))
	case "basic":
		d.keys(n, "user", "password")
		spec, err = credential.Basic(d.source(n.get("user")), d.source(n.get("password")))
	case "header":
		d.keys(n, "name", "value")
		spec, err = credential.Header(d.text(d.need(n, "name")), d.source(d.need(n, "value")))
	case "query":
		d.keys(n, "name", "value")
		spec, err = credential.Query(d.text(d.need(n, "name")), d.source(d.need(n, "value")))
	case "path":
		d.keys(n, "name", "value")
		spec, err = credential.InPath(d.text(d.need(n, "name")), d.source(d.need(n, "value")))
	case "body":
		d.keys(n, "name", "value")
		spec, err = credential.InBody(d.text(d.need(n, "name")), d.source(d.need(n, "value")))
	case "oauth2":
		o := d.oauth2(n)
		// MCP has a client name the server that a token is for (RFC 8707).
		o.Resource = cmp.Or(o.Resource, d.text(service.get("mcp").get("url")))
		spec, err = o.Spec()
	case "github_app":
		d.keys(n, "app_id", "installation_id", "private_key", "api_url")
		spec, err = credential.GitHubApp(d.githubAPI(service, n), d.id(d.need(n, "app_id")), d.id(d.need(n, "installation_id")), d.source(d.need(n, "private_key")))
	case "aws":
		d.keys(n, "region", "service", "access_key_id", "secret_access_key", "session_token")
		signsAs := "s3" // Each route of the preset names its own.
		if d.text(service.get("preset")) != "aws" {
			signsAs = d.awsName(d.need(n, "service"))
		}
		spec, err = credential.AWS(d.awsName(d.need(n, "region")), signsAs,
			d.source(d.need(n, "access_key_id")), d.source(d.need(n, "secret_access_key")), d.source(n.get("session_token")))
	}
	if p, _ := preset.Find(d.text(service.get("preset"))); d.check(n, err) && spec != nil && p.BasicUser != "" {
		return spec.AsPasswordOf(p.BasicUser)
	}
	return spec
}

func (d *decoder) source(n *node) credential.Source {
	if n != nil && n.shape == mapping {
		d.fail(n, `write the source as one text, such as "secret:NAME", "env:NAME" or "file:PATH"`)
	}
	if name, runs := strings.CutPrefix(d.text(n), "exec:"); runs {
		return d.commandSource(n, strings.TrimSpace(name))
	}
	source, err := credential.ParseSource(d.text(n), d.home)
	d.check(n, err)
	return source
}

func (d *decoder) oauth2(n *node) credential.OAuth2 {
	d.keys(n, "token_url", "client_id", "client_secret", "refresh_token", "scopes", "audience", "resource", "client_auth")
	o := credential.OAuth2{
		TokenURL: d.text(d.need(n, "token_url")), ClientID: d.source(d.need(n, "client_id")),
		ClientSecret: d.source(n.get("client_secret")), RefreshToken: d.source(n.get("refresh_token")), Audience: d.text(n.get("audience")),
	}
	o.Resource = d.text(n.get("resource"))
	if u, err := url.Parse(o.TokenURL); err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		d.fail(d.need(n, "token_url"), "expected the token endpoint's URL, without a user or password, such as https://auth.example.com/token")
	}
	for _, scope := range d.list(n.get("scopes")) {
		o.Scopes = append(o.Scopes, d.text(scope))
	}
	style := cmp.Or(d.text(n.get("client_auth")), "basic")
	o.InBody = style == "body"
	if !o.InBody && style != "basic" {
		d.fail(n.get("client_auth"), "client_auth is basic or body: where the token endpoint takes the client's id and secret")
	}
	return o
}

// githubAPI never guesses github.com for an app of another GitHub.
func (d *decoder) githubAPI(service, n *node) string {
	address := cmp.Or(service.get("upstream"), service.get("url"))
	if given := n.get("api_url"); given != nil {
		address = given
	} else if d.text(service.get("preset")) != "github" {
		if u, err := url.Parse(d.text(address)); err != nil || !strings.HasSuffix("."+u.Host, ".github.com") {
			d.fail(n, "this service is not at github.com: give api_url, such as https://git.example.com/api/v3")
		}
		return "https://api.github.com"
	}
	return d.baseURL(address).String()
}

func (d *decoder) id(n *node) int64 {
	id, err := strconv.ParseInt(d.text(n), 10, 64)
	if err != nil || id < 1 {
		d.fail(n, "expected the number that GitHub shows, in digits alone")
	}
	return id
}

var awsName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

func (d *decoder) awsName(n *node) string {
	if !awsName.MatchString(d.text(n)) {
		d.fail(n, "expected a name as AWS signs it, in lower case, such as eu-west-1 or s3")
	}
	return d.text(n)
}
