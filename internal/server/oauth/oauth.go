// Package oauth offers delegation in the forms that OAuth clients know: token
// exchange (RFC 8693), introspection (RFC 7662), revocation (RFC 7009) and
// metadata (RFC 8414, RFC 9728).
//
// It only translates. An exchange is a spawn and a revocation is an ending, and
// the authority decides both as it does for the JSON API. No client is
// registered: a caller is a key, a JWT or a token.
package oauth

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/server/account"
)

const maxBody = 1 << 20

// A Server is the parts that the endpoints are made of.
type Server struct {
	Authority *authority.Authority
	Identity  *identity.Authenticator
	Query     *query.Reader
	Quota     *quota.Node
	Log       *slog.Logger
}

// Mount adds the endpoints to mux.
func (s *Server) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /.well-known/oauth-authorization-server", describeServer)
	mux.HandleFunc("GET "+resourceMetadata+"/mcp/{service...}", describeResource)
	mux.HandleFunc("GET "+authorizationPath, refuseSignIn)
	mux.HandleFunc("POST "+tokenPath, s.endpoint(s.exchange))
	mux.HandleFunc("POST "+introspectionPath, s.endpoint(s.introspect))
	mux.HandleFunc("POST "+revocationPath, s.endpoint(s.revoke))
}

func (s *Server) endpoint(handle func(*http.Request, url.Values) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer any
		var form url.Values
		memory, err := account.ReserveForm(s.Quota, r, maxBody)
		defer memory.Release()
		if err == nil {
			form, err = readForm(w, r)
		}
		if err == nil {
			answer, err = handle(r, form)
		}
		if err != nil {
			s.refuse(w, err)
			return
		}
		write(w, http.StatusOK, answer)
	}
}

// readForm returns the parameters in the body. Those in the URL are not read, as
// they end up in logs.
func readForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/x-www-form-urlencoded" {
		return nil, invalid("send the parameters in the body, as application/x-www-form-urlencoded")
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	err := r.ParseForm()
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, refusal.New(refusal.TooLarge, "an API body is limited to %d MiB", maxBody>>20)
	} else if err != nil {
		return nil, invalid("the body is not a form: percent-encode each value")
	}
	for name, values := range r.PostForm {
		if len(values) > 1 && name != "resource" && name != "audience" {
			return nil, invalid("the parameter %.40s is given twice", name)
		}
	}
	return r.PostForm, nil
}

// login returns what a client gave as its id and its secret, in either of the two usual ways.
func login(r *http.Request, form url.Values) (id, secret string) {
	id, secret, _ = r.BasicAuth()
	// RFC 6749 has both halves encoded as in a form.
	id, _ = url.QueryUnescape(id)
	secret, _ = url.QueryUnescape(secret)
	return cmp.Or(id, form.Get("client_id")), strings.TrimSpace(cmp.Or(secret, form.Get("client_secret")))
}

// clientCredential returns the key, JWT or token that the caller gave as its secret or in Authorization.
func clientCredential(r *http.Request, form url.Values) string {
	_, secret := login(r, form)
	presented, _ := identity.Authorization(r.Header)
	return cmp.Or(secret, presented)
}

// ended reports whether err says that a grant or a principal is no longer live.
func ended(err error) bool {
	code := refusal.CodeOf(err)
	return code == refusal.Revoked || code == refusal.Closed || code == refusal.Expired
}

// named gives a refusal the OAuth error that its code does not imply.
type named struct {
	name string
	error
}

func (n named) Unwrap() error { return n.error }

func invalid(format string, args ...any) error {
	return refusal.New(refusal.InvalidRequest, format, args...)
}

// errorNames holds the codes that are not invalid_request, which RFC 8693
// prescribes even for a subject token that is no longer good.
var errorNames = map[refusal.Code]string{
	refusal.NotSubset:    "invalid_scope",
	refusal.NotNarrower:  "invalid_scope",
	refusal.InvalidProof: "invalid_dpop_proof",
	refusal.Forbidden:    "unauthorized_client",
}

// refuse answers as RFC 6749, section 5.2, asks, and adds the code that the JSON API would give.
func (s *Server) refuse(w http.ResponseWriter, err error) {
	p := problem.From(err, s.Log)
	own, _ := errors.AsType[named](err)
	name := cmp.Or(own.name, errorNames[refusal.Code(p.Code)])
	switch {
	case name == "invalid_client":
		p.Status = http.StatusUnauthorized
		w.Header()["Www-Authenticate"] = []string{`Basic realm="zanjir"`, `Bearer realm="zanjir"`}
	case p.Code == string(refusal.Internal):
		name = cmp.Or(name, "server_error")
	case p.Status >= http.StatusInternalServerError || p.Status == http.StatusTooManyRequests:
		name = cmp.Or(name, "temporarily_unavailable")
	default:
		p.Status = http.StatusBadRequest
		name = cmp.Or(name, "invalid_request")
	}
	problem.SetHeaders(w.Header(), p)
	write(w, p.Status, map[string]string{"error": name, "error_description": strings.Map(describable, strings.ReplaceAll(p.Detail, "…", "...")), "code": p.Code})
}

// describable keeps to the characters that an error_description may hold.
func describable(r rune) rune {
	switch {
	case r == '"':
		return '\''
	case r < ' ' || r > '~' || r == '\\':
		return '?'
	}
	return r
}

func write(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}
