// Package signin takes a person through MCP's OAuth sign-in, in a browser on this host.
// Discovery, registration and PKCE are the official SDK's.
package signin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/mcp"
)

// patience is how long a person may take.
const patience = 5 * time.Minute

// A SignIn is one pass through the authorization code flow.
type SignIn struct {
	// URL is the MCP server's.
	URL       string
	Transport http.RoundTripper
	// ClientID, if set, is of a client that was registered by hand. Otherwise one is registered now.
	ClientID, ClientSecret string
	// Scopes, if set, stand in for those that the server names.
	Scopes []string
	// Port is where the browser comes back to, on loopback. With 0 it is a free one.
	Port int
	// Open sends the person to an address.
	Open func(address string)
}

// Run returns what the gateway needs to reach the server from now on.
func (s SignIn) Run(ctx context.Context) (*zanjir.ServiceLogin, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("nobody signed in within %s: start again", patience))
	defer cancel()
	client := &http.Client{
		Transport: s.Transport, Timeout: 30 * time.Second,
		CheckRedirect: func(r *http.Request, via []*http.Request) error {
			// A POST may hold the code, and a secret.
			if via[0].Method != http.MethodGet || len(via) > 5 || r.URL.Scheme != via[0].URL.Scheme {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	request, challenge, err := s.challenge(ctx, client)
	if err != nil {
		return nil, err
	}
	defer challenge.Body.Close()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", s.Port))
	if err != nil {
		return nil, fmt.Errorf("%w: give another --port", err)
	}
	defer listener.Close()

	login := &zanjir.ServiceLogin{URL: s.URL}
	config := s.config("http://" + listener.Addr().String() + "/callback")
	config.Client = client
	config.AuthorizationCodeFetcher = func(
		ctx context.Context, args *auth.AuthorizationArgs,
	) (*auth.AuthorizationResult, error) {
		asked, err := url.Parse(args.URL)
		if err != nil || asked.Scheme != "https" && asked.Scheme != "http" {
			return nil, errors.New("the page to sign in at is no http or https address")
		}
		login.Resource = asked.Query().Get("resource")
		return s.awaitBrowser(ctx, listener, asked)
	}
	config.NewTokenSource = func(_ context.Context, c *oauth2.Config, t *oauth2.Token) (oauth2.TokenSource, error) {
		keep(login, c, t)
		return oauth2.StaticTokenSource(t), nil
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err == nil {
		err = handler.Authorize(ctx, request, challenge)
	}
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its text has the answer's body, which may repeat a secret.
		return nil, fmt.Errorf("the token endpoint refused the sign-in with %s %.40s: start again",
			refused.Response.Status, refused.ErrorCode)
	} else if err != nil && login.Resource == "" && s.ClientID == "" {
		return nil, fmt.Errorf("%w: if its provider registers clients by hand, give --client-id and --port", err)
	}
	return login, err
}

// challenge has the server say where to sign in.
func (s SignIn) challenge(ctx context.Context, client *http.Client) (*http.Request, *http.Response, error) {
	ping := mcp.Notification(mcp.Ping).With(mcp.Marshal(0), "id").JSON()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(ping))
	if err != nil {
		return nil, nil, err
	}
	request.Header = http.Header{"Content-Type": {mcp.JSON}, "Accept": {mcp.JSON + ", " + mcp.EventStream}}
	resp, err := client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	_ = resp.Body.Close()
	resp.Body = http.NoBody
	if moved, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return nil, nil, fmt.Errorf("it redirects to %.300s: give that address", moved.Redacted())
	}
	// Some servers ask only once a tool is called. Their metadata is found all the same.
	resp.StatusCode = http.StatusUnauthorized
	// A server's metadata names it without the query.
	request.URL.RawQuery = ""
	return request, resp, nil
}

func (s SignIn) config(callback string) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: callback, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
	}
	if s.Scopes != nil {
		config.ScopeFilter = func([]string) []string { return s.Scopes }
	}
	if s.ClientID == "" {
		client := &oauthex.ClientRegistrationMetadata{
			ClientName: "zanjir", RedirectURIs: []string{callback}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}
		config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: client}
		return config
	}
	config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: s.ClientID}
	if s.ClientSecret != "" {
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: s.ClientSecret}
	}
	return config
}

// awaitBrowser returns what the browser brings back. Any page can call loopback, so only the right state counts.
func (s SignIn) awaitBrowser(
	ctx context.Context, listener net.Listener, asked *url.URL,
) (*auth.AuthorizationResult, error) {
	back := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != asked.Query().Get("state") {
			http.Error(w, "This is not the sign-in that zanjir is waiting for.", http.StatusBadRequest)
			return
		}
		const done = "You can close this page, and go back to the terminal.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(done)))
		_, _ = io.WriteString(w, done)
		_ = http.NewResponseController(w).Flush()
		select {
		case back <- r.URL.Query():
		default:
		}
	})
	defer server.Close()
	go func() { _ = server.Serve(listener) }()
	s.Open(asked.String())
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case got := <-back:
		if got.Get("code") == "" {
			return nil, fmt.Errorf("the sign-in was refused (%.200s): start again", cmp.Or(got.Get("error"), "no code"))
		}
		return &auth.AuthorizationResult{Code: got.Get("code"), State: got.Get("state"), Iss: got.Get("iss")}, nil
	}
}

// keep notes the refresh token and how to spend it or, if there is none, the access token.
func keep(login *zanjir.ServiceLogin, c *oauth2.Config, t *oauth2.Token) {
	login.Token = cmp.Or(t.RefreshToken, t.AccessToken)
	if t.RefreshToken == "" {
		return
	}
	login.TokenURL = c.Endpoint.TokenURL
	login.ClientID = c.ClientID
	login.ClientSecret = c.ClientSecret
	if c.Endpoint.AuthStyle == oauth2.AuthStyleInParams {
		login.ClientAuth = "body"
	}
}
