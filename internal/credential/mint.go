package credential

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// OAuth2 describes access tokens that come from a token endpoint: for a refresh
// token if there is one, and otherwise for the client's own credentials.
type OAuth2 struct {
	TokenURL                             string
	ClientID, ClientSecret, RefreshToken Source
	Scopes                               []string
	Audience, Resource                   string
	// InBody sends the client's id and secret in the form, and not as Basic.
	InBody bool
}

// Spec checks o.
func (o OAuth2) Spec() (*Spec, error) {
	switch none := (Source{}); {
	case o.ClientSecret == none && o.RefreshToken == none:
		return nil, errors.New("oauth2 needs a client_secret, a refresh_token or both")
	case o.RefreshToken != none && (o.Scopes != nil || o.Audience != ""):
		return nil, errors.New("a refresh token has the scopes and audience that it was issued with: leave them out")
	case o.ClientSecret == none:
		o.InBody = true
	}
	return checked(&Spec{
		kind: oauth, place: "Authorization", user: o.ClientID, secret: o.ClientSecret, extra: o.RefreshToken,
		endpoint: o.TokenURL, scopes: strings.Join(o.Scopes, " "), audience: o.Audience,
		resource: o.Resource, inBody: o.InBody,
	})
}

// mint asks for a token, once. Its errors quote nothing of an answer's body but a known kind of code.
func (s *Spec) mint(ctx context.Context, via http.RoundTripper, v values) (minted, error) {
	// A redirect would take the secret to another host.
	client := &http.Client{
		Transport: via, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if s.kind == githubApp {
		return s.mintInstallation(ctx, client, v.secret)
	}
	if s.resource != "" {
		client.Transport = withResource{via, s.resource}
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, client)
	// The library's own detection would send a refresh token twice.
	style := oauth2.AuthStyleInHeader
	if s.inBody {
		style = oauth2.AuthStyleInParams
	}
	var t *oauth2.Token
	var err error
	if v.extra != "" {
		c := oauth2.Config{ClientID: v.user, ClientSecret: v.secret, Endpoint: oauth2.Endpoint{TokenURL: s.endpoint, AuthStyle: style}}
		t, err = c.TokenSource(ctx, &oauth2.Token{RefreshToken: v.extra}).Token()
	} else {
		c := clientcredentials.Config{ClientID: v.user, ClientSecret: v.secret, TokenURL: s.endpoint, AuthStyle: style, Scopes: strings.Fields(s.scopes)}
		if s.audience != "" {
			c.EndpointParams = url.Values{"audience": {s.audience}}
		}
		if t, err = c.Token(ctx); err == nil {
			t.RefreshToken = ""
		}
	}
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		next := "check client_id, client_secret and client_auth"
		if refused.ErrorCode == "invalid_grant" && v.extra != "" {
			next = "the refresh token is spent or revoked, so store a new one, as `zanjir service login` does for an MCP server"
		}
		return minted{}, unavailable("%s refused the credential %s with HTTP %d%s: %s", s.endpoint, s.Name(), refused.Response.StatusCode, errorCode.FindString(" "+refused.ErrorCode), next)
	} else if err != nil {
		return minted{}, s.unanswered(err, v)
	}
	return minted{t.AccessToken, t.RefreshToken, t.Expiry}, nil
}

// withResource adds RFC 8707's resource to a token request. The library cannot add it to a refresh.
type withResource struct {
	via      http.RoundTripper
	resource string
}

func (t withResource) RoundTrip(r *http.Request) (*http.Response, error) {
	more := "&resource=" + url.QueryEscape(t.resource)
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(io.MultiReader(r.Body, strings.NewReader(more)))
	r.GetBody = nil
	r.ContentLength += int64(len(more))
	return t.via.RoundTrip(r)
}

var errorCode = regexp.MustCompile(`^ (invalid|unauthorized|unsupported|access|server|temporarily|bad)(_[a-z]{1,12}){1,3}$`)

func (s *Spec) unanswered(err error, v values) error {
	cause, _ := NewMasker(v.secret, v.extra).String(err.Error())
	return unavailable("%s gave no token for the credential %s (%.300s): check that address", s.endpoint, s.Name(), cause)
}
