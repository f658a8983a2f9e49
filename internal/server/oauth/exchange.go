package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/server/account"
)

const (
	exchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange"
	accessToken   = "urn:ietf:params:oauth:token-type:access_token"
)

type exchanged struct {
	AccessToken     string `json:"access_token"`
	IssuedTokenType string `json:"issued_token_type"`
	ExpiresIn       int64  `json:"expires_in"`
	grant
}

// exchange spawns a child of the subject token's grant. The child is bound to
// the key of the request's proof, if there is one.
func (s *Server) exchange(r *http.Request, form url.Values) (any, error) {
	if err := checkExchange(r, form); err != nil {
		return nil, err
	}
	ctx := r.Context()
	client, _ := login(r, form)
	spawn := zanjir.GrantRequest{
		ParentStep: form.Get("parent_step"), FullAuthority: form.Get("full_authority"),
		Terms: zanjir.Terms{Actor: cmp.Or(form.Get("actor"), client), Profile: form.Get("profile"), TTL: form.Get("ttl")},
	}
	var bad [3]error
	spawn.Allow, bad[0] = splitList(form, "scope")
	spawn.Ask, bad[1] = splitList(form, "ask")
	spawn.Budget, bad[2] = splitList(form, "budget")
	if err := errors.Join(bad[:]...); err != nil {
		return nil, named{"invalid_scope", err}
	}
	// Other servers read a missing scope as "the same", and here it would mean nothing at all.
	if len(spawn.Allow)+len(spawn.Ask) == 0 && spawn.Profile == "" && spawn.FullAuthority == "" {
		return nil, named{"invalid_scope", invalid("say what the new token may do: give scope, ask, profile or full_authority")}
	}
	if spawn.Actor == "" {
		return nil, invalid("say who holds the new token: give client_id or actor")
	}
	parent, err := s.Identity.Holder(ctx, strings.TrimSpace(form.Get("subject_token")))
	if err != nil {
		return nil, err
	}
	call, err := account.Open(ctx, s.Quota, identity.Caller{Principal: parent.Principal, Holder: &parent}, false)
	if err != nil {
		return nil, err
	}
	defer call.Release()
	if len(form.Get("scope"))+len(form.Get("ask")) > quota.SmallBody {
		done, why := call.Work(ctx.Done())
		if why != nil {
			return nil, why
		}
		defer done()
	}
	if parent.Key != "" || len(r.Header[identity.ProofHeader]) > 0 {
		// At a token endpoint, RFC 9449 has a proof name no token.
		parent.Proof = identity.ReadProof(r, identity.Addressed(r), parent.Key, "")
		spawn.DPoPKey = parent.Proof.Key
	}
	issued, err := s.Authority.Spawn(ctx, parent, spawn)
	if err != nil {
		return nil, err
	}
	chain, err := s.Query.Lineage(ctx, issued.Token)
	if err != nil {
		return nil, err
	}
	child := chain.Grants[len(chain.Grants)-1]
	return exchanged{issued.Token, accessToken, int64(child.ExpiresAt.Sub(child.IssuedAt).Seconds()), showGrant(child)}, nil
}

// checkExchange refuses what RFC 8693 lets a client ask for, and a grant cannot give.
func checkExchange(r *http.Request, form url.Values) error {
	switch {
	case form.Get("grant_type") == "":
		return invalid("grant_type is required: give %s", exchangeGrant)
	case form.Get("grant_type") != exchangeGrant:
		return named{"unsupported_grant_type", invalid("the only grant_type is %s: a task's first token comes from POST /v1/tasks", exchangeGrant)}
	case form.Get("subject_token") == "" || form.Get("subject_token_type") != accessToken:
		return invalid("give the parent grant's token as subject_token, with the subject_token_type %s", accessToken)
	case cmp.Or(form.Get("requested_token_type"), accessToken) != accessToken:
		return invalid("the only requested_token_type is %s", accessToken)
	case form.Get("actor_token") != "" || form.Get("actor_token_type") != "":
		return invalid("actor_token is not used: name the new holder with actor or client_id")
	}
	origin := identity.Origin(r)
	for _, target := range slices.Concat(form["resource"], form["audience"]) {
		if target != "" && target != origin && !strings.HasPrefix(target, origin+"/") {
			return named{"invalid_target", invalid("a token is good only at %s: limit what it reaches with scope, not with resource or audience", origin)}
		}
	}
	return nil
}

// splitList reads a list that is separated by spaces, as a scope is.
func splitList(form url.Values, name string) ([]string, error) {
	items := strings.Fields(form.Get(name))
	for i, item := range items {
		var err error
		if items[i], err = url.PathUnescape(item); err != nil {
			return nil, invalid("in %s, write a percent sign as %%25 and a space within an item as %%20", name)
		}
	}
	return items, nil
}

// joinList escapes what RFC 6749 does not let a scope hold.
func joinList(items []string) string {
	var b strings.Builder
	for _, item := range items {
		b.WriteByte(' ')
		for _, c := range []byte(item) {
			if c <= ' ' || c > '~' || c == '"' || c == '\\' || c == '%' {
				fmt.Fprintf(&b, "%%%02X", c)
			} else {
				b.WriteByte(c)
			}
		}
	}
	return strings.TrimPrefix(b.String(), " ")
}
