package zanjir

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Client calls one server as one principal or grant. It is safe for concurrent use.
type Client struct {
	// URL is the server's address, such as http://127.0.0.1:7400.
	URL string
	// Credential is a principal's key or a grant's token.
	Credential string
	// HTTP makes the calls. The default ignores the proxy variables, which
	// inside a run lead back to the same server.
	HTTP *http.Client
}

var direct = &http.Client{Transport: &http.Transport{
	MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true,
}}

// As returns a client of the same server with another key or token.
func (c *Client) As(credential string) *Client {
	other := *c
	other.Credential = credential
	return &other
}

// Transport returns a transport that sends every request through the gateway's
// proxy under the client's token. Set Zanjir-Step on a request to name its
// step. [ResponseError] tells the gateway's refusals from an upstream's answers.
func (c *Client) Transport(ctx context.Context) (*http.Transport, error) {
	proxy, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	proxy.User = url.UserPassword("zanjir", c.Credential)
	env, err := c.Environment(ctx)
	if err != nil {
		return nil, err
	}
	roots, err := c.roots()
	if err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM([]byte(env.CA))
	return &http.Transport{
		Proxy:             http.ProxyURL(proxy),
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: true,
		IdleConnTimeout:   time.Minute,
	}, nil
}

// roots returns a copy of the roots that c trusts the server itself by.
func (c *Client) roots() (*x509.CertPool, error) {
	t, ok := c.client().Transport.(*http.Transport)
	if ok && t.TLSClientConfig != nil && t.TLSClientConfig.RootCAs != nil {
		return t.TLSClientConfig.RootCAs.Clone(), nil
	}
	return x509.SystemCertPool()
}

func (c *Client) client() *http.Client {
	if c.HTTP != nil {
		return c.HTTP
	}
	return direct
}

// send makes one call, and returns the response only if it is a success.
func (c *Client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	req.Header.Set("Authorization", "Bearer "+c.Credential)
	resp, err := c.client().Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer resp.Body.Close()
	if err := ResponseError(resp); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%s answered %s, and not as a zanjir server does", c.URL, resp.Status)
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (*T, error) {
	resp, err := c.send(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	answer := new(T)
	if err := json.Unmarshal(data, answer); err != nil {
		return nil, fmt.Errorf("reading the answer of %s: %w", c.URL, err)
	}
	return answer, nil
}

// An Error is a refusal by the gateway, as an RFC 9457 problem document.
type Error struct {
	Title      string `json:"title"`
	Status     int    `json:"status"`
	Code       string `json:"code" doc:"A stable name, such as scope_not_granted."`
	Detail     string `json:"detail" doc:"What happened, and what to do next."`
	ActionID   string `json:"action_id,omitempty" doc:"The record of a denial."`
	Needed     string `json:"needed,omitempty" doc:"A permission that would have admitted the request."`
	ApprovalID string `json:"approval_id,omitempty"`
	RetryAfter int    `json:"retry_after,omitempty" doc:"Seconds to wait, as in the Retry-After header."`
}

func (e *Error) Error() string { return e.Code + ": " + e.Detail }

// ResponseError returns an [*Error] if resp is the gateway's own refusal, and
// then has read its body. For any answer of an upstream it returns nil.
func ResponseError(resp *http.Response) error {
	code := resp.Header.Get("Zanjir-Error")
	if code == "" {
		return nil
	}
	// The headers alone make an error, since the answer to HEAD has no body.
	e := &Error{Status: resp.StatusCode, Code: code, Detail: resp.Status, ActionID: resp.Header.Get("Zanjir-Action")}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(e)
	return e
}
