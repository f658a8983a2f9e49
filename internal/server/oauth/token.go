package oauth

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/server/account"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// A grant is what an exchange and an introspection both say of one.
type grant struct {
	TokenType string `json:"token_type"`
	// Scope holds only what may be used outright.
	Scope   string `json:"scope"`
	Ask     string `json:"ask,omitempty"`
	TaskID  string `json:"task_id"`
	GrantID string `json:"grant_id"`
	StepID  string `json:"step_id"`
}

func showGrant(g zanjir.Grant) grant {
	out := grant{"Bearer", joinList(g.Allow), joinList(g.Ask), g.TaskID, g.ID, g.StepID}
	if g.DPoPKey != "" {
		out.TokenType = "DPoP"
	}
	return out
}

type introspected struct {
	Active   bool   `json:"active"`
	Issuer   string `json:"iss"`
	Subject  string `json:"sub"`
	ClientID string `json:"client_id"`
	Issued   int64  `json:"iat"`
	Expires  int64  `json:"exp"`
	grant
	Confirmation map[string]string `json:"cnf,omitempty"`
	Act          *actor            `json:"act"`
}

// An actor is the holder of a grant, around the one that delegated to it.
type actor struct {
	Grant         string `json:"sub"`
	Name          string `json:"actor"`
	FullAuthority string `json:"full_authority,omitempty"`
	Act           *actor `json:"act,omitempty"`
}

func tokenIn(form url.Values) (string, error) {
	if token := strings.TrimSpace(form.Get("token")); token != "" {
		return token, nil
	}
	return "", invalid("token is required")
}

// dead reports whether err says that a token is no good, and not that this could not be found out.
func dead(err error) bool { return ended(err) || refusal.CodeOf(err) == refusal.Unauthenticated }

// badClient names the error of a caller whose own credential is no good.
func badClient(err error) error {
	if dead(err) {
		return named{"invalid_client", err}
	}
	return err
}

func sees(c identity.Caller, chain *zanjir.Chain) bool {
	return c.Reads(chain.Principal) || slices.ContainsFunc(chain.Grants, func(g zanjir.Grant) bool { return g.ID == c.Name() })
}

// introspect describes a live token to a principal who may read its task, and to
// its own holder and those above. To anyone else it looks like a dead one.
func (s *Server) introspect(r *http.Request, form url.Values) (any, error) {
	inactive := map[string]bool{"active": false}
	asked, err := tokenIn(form)
	if err != nil {
		return nil, err
	}
	credential := clientCredential(r, form)
	c, err := s.Identity.Sender(r, credential)
	if err == nil && c.Holder != nil {
		_, err = s.Query.Lineage(r.Context(), credential)
	}
	if ended(err) && credential == asked {
		return inactive, nil
	} else if err != nil {
		return nil, badClient(err)
	}
	call, err := account.Open(r.Context(), s.Quota, c, false)
	if err != nil {
		return nil, err
	}
	defer call.Release()
	chain, err := s.Query.Lineage(r.Context(), asked)
	if dead(err) || err == nil && !sees(c, chain) {
		return inactive, nil
	} else if err != nil {
		return nil, err
	}
	g := chain.Grants[len(chain.Grants)-1]
	out := introspected{
		Active: true, Issuer: identity.Origin(r), Subject: chain.Principal, ClientID: g.Actor,
		Issued: g.IssuedAt.Unix(), Expires: g.ExpiresAt.Unix(), grant: showGrant(g),
	}
	if g.DPoPKey != "" {
		out.Confirmation = map[string]string{"jkt": g.DPoPKey}
	}
	for _, hop := range chain.Grants {
		out.Act = &actor{hop.ID, hop.Actor, hop.FullAuthority, out.Act}
	}
	return out, nil
}

// revoke ends a token's grant, and so its descendants. Asked by its own holder,
// that is a close; asked by anyone else, a revocation.
func (s *Server) revoke(r *http.Request, form url.Values) (any, error) {
	ctx := r.Context()
	done := struct{}{}
	asked, err := tokenIn(form)
	if err != nil {
		return nil, err
	} else if token.IsKey(asked) || oidc.IsJWT(asked) {
		return nil, named{"unsupported_token_type", invalid("this proves a principal, not a grant: use `zanjir principal rotate` or `zanjir revoke`")}
	}
	credential := cmp.Or(clientCredential(r, form), asked)
	own := credential == asked
	c, err := s.Identity.Sender(r, credential)
	if own && ended(err) && c.Holder.Task != "" {
		return done, unlessDead(s.Authority.Confirm(ctx, c.Holder.Task))
	} else if own && dead(err) {
		return done, nil
	} else if err != nil {
		return nil, badClient(err)
	}
	call, err := account.Open(ctx, s.Quota, c, true)
	if err != nil {
		return nil, err
	}
	defer call.Release()
	return done, s.end(ctx, c, asked, own)
}

func (s *Server) end(ctx context.Context, c identity.Caller, asked string, own bool) error {
	h, err := s.Identity.Holder(ctx, asked)
	if dead(err) {
		return nil // It is no token, or its task was pruned.
	} else if err != nil {
		return err
	}
	// One that seems to have expired is ended all the same, since the clock may be wrong.
	err = s.Authority.CheckLive(ctx, h)
	expired := refusal.CodeOf(err) == refusal.Expired
	if ended(err) && !expired {
		// A token that was voided by a resumption must not end the grant that outlived it.
		return unlessDead(s.Authority.Confirm(ctx, h.Task))
	} else if err != nil && !expired {
		return err
	}
	id := h.Task.Name(task.GrantPrefix, h.Grant)
	if own {
		_, err = s.Authority.CloseSubject(ctx, c, task.GrantPrefix, id)
		return unlessDead(err)
	}
	const reason = "its token was sent to the OAuth revocation endpoint"
	_, err = s.Authority.Revoke(ctx, c, zanjir.RevokeRequest{Subject: id, Reason: reason})
	if code := refusal.CodeOf(err); expired && (code == refusal.NotFound || code == refusal.Forbidden) {
		return nil // To a stranger it looks like any dead token.
	} else if code == refusal.NotFound {
		return refusal.New(refusal.Forbidden, "%s may not end this token's grant", c.Name())
	}
	return badClient(err)
}

func unlessDead(err error) error {
	if dead(err) {
		return nil
	}
	return err
}
