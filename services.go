package zanjir

import (
	"context"
	"encoding/json"
	"net/url"
	"time"
)

// A Secret is a stored credential. Its value is never returned.
type Secret struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updated_at"`
}

// Secrets lists secrets by name.
type Secrets struct {
	Secrets []Secret `json:"secrets"`
}

// A SecretValue is the value to store under a secret's name.
type SecretValue struct {
	Value string `json:"value"`
}

// A Scope is a name in the catalog.
type Scope struct {
	Name    string   `json:"name"`
	Service string   `json:"service"`
	Fields  []string `json:"fields"`
	Routes  []string `json:"routes"`
	Effect  string   `json:"effect" enum:"read,write" doc:"A scope reads only if all of its routes do."`
}

// Scopes lists scopes by name.
type Scopes struct {
	Scopes []Scope `json:"scopes"`
}

// A Service is an upstream in the catalog.
type Service struct {
	Name       string `json:"name"`
	URL        string `json:"url"`
	Credential string `json:"credential,omitempty" doc:"The name of the secret that is added."`
	Scopes     int    `json:"scopes"`
	MCP        string `json:"mcp,omitempty" doc:"For an MCP server at a URL, its endpoint without the query."`
}

// Services lists services by name.
type Services struct {
	Services []Service `json:"services"`
}

// An Environment is what a launcher needs to start a command under a grant.
type Environment struct {
	CA           string                 `json:"ca" doc:"The certificates, in PEM, that intercepted connections chain to."`
	Placeholders []string               `json:"placeholders" doc:"Variables to set to a dummy, so that clients start."`
	AWSRegion    string                 `json:"aws_region,omitempty" doc:"The region of an AWS service, for a command that is given none."`
	Hidden       []string               `json:"hidden" doc:"Variables that credentials are read from, to remove."`
	HiddenFiles  []string               `json:"hidden_files" doc:"Files and folders on the server's host that hold secrets."`
	Hosts        []string               `json:"hosts" doc:"The host of each service, with its port unless that is the default."`
	GitHosts     []string               `json:"git_hosts" doc:"Those that serve git over HTTPS, to which SSH remotes are turned."`
	Profiles     map[string]Confinement `json:"profiles" doc:"What each profile says about confinement."`
}

// A Confinement says whether a command is confined, and what is opened to it.
type Confinement struct {
	Off    bool     `json:"off,omitempty" doc:"The command is not confined."`
	Write  []string `json:"write,omitempty" doc:"Paths that are real and writable."`
	Read   []string `json:"read,omitempty" doc:"Hidden paths to uncover."`
	Env    []string `json:"env,omitempty" doc:"Variables to pass."`
	Socket []string `json:"socket,omitempty" doc:"Unix sockets of the host to reach."`
}

// Digests are SHA-256 hashes of values.
type Digests struct {
	SHA256 []string `json:"sha256" doc:"Each as 64 hex digits, in lower case."`
}

// MatchSecrets returns those of the digests that are of a stored secret.
func (c *Client) MatchSecrets(ctx context.Context, d Digests) (*Digests, error) {
	return call[Digests](ctx, c, "POST", "/v1/environment/secrets", d)
}

// SetSecret stores a secret, encrypted.
func (c *Client) SetSecret(ctx context.Context, name, value string) (*Secret, error) {
	return call[Secret](ctx, c, "PUT", "/v1/secrets/"+url.PathEscape(name), SecretValue{value})
}

// Secrets lists the names of the stored secrets.
func (c *Client) Secrets(ctx context.Context) (*Secrets, error) {
	return call[Secrets](ctx, c, "GET", "/v1/secrets", nil)
}

// RemoveSecret deletes a secret.
func (c *Client) RemoveSecret(ctx context.Context, name string) (*Secret, error) {
	return call[Secret](ctx, c, "DELETE", "/v1/secrets/"+url.PathEscape(name), nil)
}

// Scopes lists the scopes of one service or, given "", of all.
func (c *Client) Scopes(ctx context.Context, service string) (*Scopes, error) {
	return call[Scopes](ctx, c, "GET", "/v1/scopes?service="+url.QueryEscape(service), nil)
}

// Services lists the configured services.
func (c *Client) Services(ctx context.Context) (*Services, error) {
	return call[Services](ctx, c, "GET", "/v1/services", nil)
}

// Environment returns what a launcher needs.
func (c *Client) Environment(ctx context.Context) (*Environment, error) {
	return call[Environment](ctx, c, "GET", "/v1/environment", nil)
}

// A ServiceFile is the configuration of one service.
type ServiceFile struct {
	Config  string `json:"config" doc:"YAML in the form of zanjir.yaml, which defines this service and nothing else."`
	Replace bool   `json:"replace,omitempty" doc:"Overwrite the service's file, if it has one."`
}

// An AddedService is a service that has just come into force.
type AddedService struct {
	Service
	File string `json:"file" doc:"Where its configuration is: on the server's host, or database:NAME."`
}

// AddService writes a file under services/ in the server's home, and reloads
// the configuration. If that would not load, it writes nothing. While several
// nodes serve, it writes to the database, and returns once each has the service.
func (c *Client) AddService(ctx context.Context, name string, f ServiceFile) (*AddedService, error) {
	return call[AddedService](ctx, c, "PUT", "/v1/services/"+url.PathEscape(name), f)
}

// RemoveService removes a service that is kept in the database.
func (c *Client) RemoveService(ctx context.Context, name string) (*Service, error) {
	return call[Service](ctx, c, "DELETE", "/v1/services/"+url.PathEscape(name), nil)
}

// A ServiceLogin is the result of an OAuth sign-in to an MCP server.
type ServiceLogin struct {
	URL          string `json:"url" doc:"The server's endpoint. The login is used for no other."`
	Token        string `json:"token" doc:"A refresh token or, without token_url, an access token."`
	TokenURL     string `json:"token_url,omitempty"`
	ClientID     string `json:"client_id,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
	ClientAuth   string `json:"client_auth,omitempty" enum:"basic,body"`
	Resource     string `json:"resource,omitempty"`
}

// SetLogin stores the credential for an MCP service that has none of its own. The service need not exist yet.
func (c *Client) SetLogin(ctx context.Context, name string, l ServiceLogin) (*Secret, error) {
	return call[Secret](ctx, c, "PUT", "/v1/services/"+url.PathEscape(name)+"/login", l)
}

// Variables are those of a caller's environment.
type Variables struct {
	SHA256 map[string]string `json:"sha256" doc:"Each name, with the hash of its value in hex."`
}

// Stale says what has changed since a server read it.
type Stale struct {
	Files     bool     `json:"files" doc:"The configuration has been edited. A reload applies that."`
	Variables []string `json:"variables" doc:"The env: sources of which the caller has another value."`
	OnDemand  bool     `json:"on_demand" doc:"A command started the server, with its own variables."`
}

// Stale compares the configuration in force with its files, and with the caller's variables.
func (c *Client) Stale(ctx context.Context, v Variables) (*Stale, error) {
	return call[Stale](ctx, c, "POST", "/v1/environment/stale", v)
}

// Tools are what an MCP server lists.
type Tools struct {
	Tools  []json.RawMessage `json:"tools" doc:"Each as the server describes it."`
	Needed []string          `json:"needed,omitempty" doc:"Permissions for the requests that a command made while it started."`
}

// Tools has the server ask an MCP service for its tools. The service is the one
// that f would add, but nothing is written.
func (c *Client) Tools(ctx context.Context, name string, f ServiceFile) (*Tools, error) {
	return call[Tools](ctx, c, "POST", "/v1/services/"+url.PathEscape(name)+"/tools", f)
}
