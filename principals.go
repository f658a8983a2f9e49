package zanjir

import (
	"context"
	"net/url"
	"time"
)

// A Principal is an account on whose authority work is done.
type Principal struct {
	Name      string    `json:"name"`
	Role      string    `json:"role" enum:"member,auditor,responder,admin"`
	Ceiling   []string  `json:"ceiling" doc:"The most that its tasks may hold."`
	Pseudonym string    `json:"pseudonym" doc:"What web hosts see in place of its name."`
	Provider  string    `json:"provider,omitempty" doc:"The issuer under oidc that it signs in through. Role and ceiling are then those of its latest login."`
	Disabled  bool      `json:"disabled"`
	CreatedAt time.Time `json:"created_at"`
	Key       string    `json:"key,omitempty" doc:"Shown once, when it is made."`
	Revoked   []string  `json:"revoked_tasks,omitempty" doc:"The tasks that a lower ceiling has just revoked."`
}

// Principals lists principals by name.
type Principals struct {
	Principals []Principal `json:"principals"`
}

// A PrincipalRequest adds a principal.
type PrincipalRequest struct {
	Name  string   `json:"name" doc:"KIND:NAME, such as user:ana or svc:reporting-agent."`
	Role  string   `json:"role,omitempty" doc:"The default is member."`
	Allow []string `json:"allow,omitempty" doc:"Its ceiling. None means nothing."`
}

// A PrincipalChange changes what it names and leaves the rest.
type PrincipalChange struct {
	Role  string    `json:"role,omitempty"`
	Allow *[]string `json:"allow,omitempty" doc:"The new ceiling. Open tasks that exceed it are revoked."`
}

// A KeyRotation replaces a principal's key.
type KeyRotation struct {
	Overlap string `json:"overlap,omitempty" doc:"How long older keys keep working, such as 1h. The default is not at all."`
}

func principalPath(name string) string { return "/v1/principals/" + url.PathEscape(name) }

// AddPrincipal adds a principal, and returns it with its key.
func (c *Client) AddPrincipal(ctx context.Context, r PrincipalRequest) (*Principal, error) {
	return call[Principal](ctx, c, "POST", "/v1/principals", r)
}

// Principals lists the principals that the caller may see.
func (c *Client) Principals(ctx context.Context) (*Principals, error) {
	return call[Principals](ctx, c, "GET", "/v1/principals", nil)
}

// SetPrincipal changes a principal's role or ceiling.
func (c *Client) SetPrincipal(ctx context.Context, name string, r PrincipalChange) (*Principal, error) {
	return call[Principal](ctx, c, "PATCH", principalPath(name), r)
}

// RotateKey gives a principal a new key, and returns it with that key.
func (c *Client) RotateKey(ctx context.Context, name string, r KeyRotation) (*Principal, error) {
	return call[Principal](ctx, c, "POST", principalPath(name)+"/rotate", r)
}

// EnablePrincipal lets a revoked principal open tasks again. Its revoked tasks and its keys stay
// ended, so the answer has a new key, unless the principal has none or is the owner and not the caller.
func (c *Client) EnablePrincipal(ctx context.Context, name string) (*Principal, error) {
	return call[Principal](ctx, c, "POST", principalPath(name)+"/enable", nil)
}

// A ConsoleLinkRequest asks for a way into the console.
type ConsoleLinkRequest struct {
	Search string `json:"search,omitempty" maxLength:"2048" doc:"A host, URL, id or principal for the console to open on."`
}

// A ConsoleLink signs one browser in as the principal who asked for it.
type ConsoleLink struct {
	URL       string    `json:"url" doc:"Works once."`
	ExpiresAt time.Time `json:"expires_at"`
}

// ConsoleLink makes a sign-in link. It needs a key.
func (c *Client) ConsoleLink(ctx context.Context, r ConsoleLinkRequest) (*ConsoleLink, error) {
	return call[ConsoleLink](ctx, c, "POST", "/v1/console/links", r)
}
