package servertest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// Upstream starts a mock on loopback, and returns a configuration with the
// services a and b, which lead to it. Their scopes are a.read and b.read, and
// b's credential is the secret b-token. A nil handler answers 200.
func Upstream(t testing.TB, handler http.HandlerFunc) (config string) {
	if handler == nil {
		handler = func(http.ResponseWriter, *http.Request) {}
	}
	mock := httptest.NewServer(handler)
	t.Cleanup(mock.Close)
	return fmt.Sprintf(`services:
  a:
    url: https://a.test
    upstream: %[1]s
    routes: [{match: "* /{name}", scope: a.read}]
  b:
    url: https://b.test
    upstream: %[1]s
    credential: {bearer: "secret:b-token"}
    routes: [{match: "* /{name}", scope: b.read}]
`, mock.URL)
}

// Get sends a request through the base-URL door, with a path such as a/name. It
// returns the response with its body read and closed.
func Get(ctx context.Context, client *http.Client, server, token, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, "GET", server+"/s/"+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Zanjir-Token", token)
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp, err
}

// Get is the function Get on this server. It returns the status.
func (s *Server) Get(token, path string) int {
	s.t.Helper()
	resp, err := Get(s.t.Context(), s.Owner.HTTP, s.URL, token, path)
	s.must(err)
	return resp.StatusCode
}
