// Package credential puts a service's secret on a request, and keeps it out of
// the answer.
//
// A Spec says where a secret comes from and where it goes, and never holds it.
// A Credential holds it, and gives it only to an outgoing request. No error of
// this package quotes a value that may be a secret.
package credential

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/token"

	"golang.org/x/net/http/httpguts"
)

type kind uint8

const (
	bearer kind = iota
	basic
	header
	query
	oauth
	githubApp
	sigV4
	inPath
	inBody
)

// A Spec describes a service's credential. It is immutable.
type Spec struct {
	kind kind
	// place names the header or the query parameter.
	place string
	// extra is a refresh token or a session token.
	user, secret, extra Source
	// passwordOf, if set, is the Basic user with which a token is sent.
	passwordOf string

	// parts, if set, are several credentials that are all applied. It is a pointer so that a Spec is comparable.
	parts *[]*Spec

	// Of a token that is minted:
	endpoint, scopes, audience, resource string
	inBody                               bool
	app, installation                    int64
	// Of a signature:
	region, service string
}

// AsPasswordOf returns s such that a token goes as the Basic password of a user, as git needs.
func (s *Spec) AsPasswordOf(user string) *Spec {
	if s.parts != nil || s.kind != bearer && !s.minted() {
		return s
	}
	other := *s
	other.passwordOf = user
	return &other
}

func (s *Spec) minted() bool { return s.kind == oauth || s.kind == githubApp }

// Bearer describes a token that is sent as "Authorization: Bearer".
func Bearer(token Source) (*Spec, error) {
	return checked(&Spec{kind: bearer, place: "Authorization", secret: token})
}

// Basic describes HTTP Basic authentication. The password may be empty if the
// user is itself the secret.
func Basic(user, password Source) (*Spec, error) {
	if user.literal() && strings.Contains(user.name, ":") {
		return nil, errors.New("a Basic user has no colon: write a plain name, secret:NAME, env:NAME or file:PATH")
	}
	return checked(&Spec{kind: basic, place: "Authorization", user: user, secret: password})
}

// Header describes a secret that is the whole value of a header.
func Header(name string, value Source) (*Spec, error) {
	name = http.CanonicalHeaderKey(name)
	if !httpguts.ValidHeaderFieldName(name) {
		return nil, errors.New("the name is not that of a header: write it like X-Api-Key")
	}
	if !SettableHeader(name) {
		return nil, errors.New("the header " + name + " cannot carry a credential: name the one that the service reads")
	}
	return checked(&Spec{kind: header, place: name, secret: value})
}

// SettableHeader reports whether a service may set the header of a canonical name.
func SettableHeader(name string) bool {
	return httpguts.ValidHeaderFieldName(name) && !strings.HasPrefix(name, "Zanjir-") &&
		!slices.Contains(framingHeaders, name)
}

var framingHeaders = []string{"Connection", "Content-Length", "Host", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

// Query describes a secret that is the value of a query parameter.
func Query(name string, value Source) (*Spec, error) {
	if name == "" {
		return nil, errors.New("the query parameter needs a name")
	}
	return checked(&Spec{kind: query, place: name, secret: value})
}

func checked(s *Spec) (*Spec, error) {
	written := func(source Source) bool { return source.literal() && source.name != "" }
	if s.main().literal() || written(s.secret) || written(s.extra) {
		return nil, errors.New("a secret is not written in the configuration: store it with `zanjir secret set NAME` and write secret:NAME here, or use env:NAME or file:PATH")
	}
	return s, nil
}

// main is the source of the part that must stay secret.
func (s *Spec) main() Source {
	if s.kind == basic && s.secret == (Source{}) {
		return s.user
	} else if s.kind == oauth && s.extra != (Source{}) {
		return s.extra
	}
	return s.secret
}

// Name is what a record calls the credential: a stored secret's name, env:NAME or file:PATH.
// Several are parted by commas.
func (s *Spec) Name() string {
	if s.parts == nil {
		return s.main().label
	}
	var names []string
	for _, part := range *s.parts {
		if !slices.Contains(names, part.Name()) {
			names = append(names, part.Name())
		}
	}
	return strings.Join(names, ",")
}

// Sources lists the variables and the files that the credential is read from.
func (s *Spec) Sources() (env, files []string) {
	for _, source := range s.sources() {
		switch source.from {
		case fromEnv:
			env = append(env, source.name)
		case fromFile:
			files = append(files, source.name)
		case fromExec:
			files = append(files, source.commandFiles()...)
		}
	}
	return env, files
}

// Presented returns what the client put in the credential's own place, without
// a scheme such as "Bearer".
func (s *Spec) Presented(r *http.Request) string {
	switch {
	case s.parts != nil:
		return s.presentedInAny(r)
	case s.kind == inPath:
		return token.Find(r.URL.Path)
	case s.kind == sigV4:
		return presentedKeyID(r)
	case s.kind == query:
		value, _ := cutParameter(r.URL.RawQuery, s.place)
		return value
	case s.kind == basic || s.passwordOf != "":
		if user, password, ok := r.BasicAuth(); ok {
			if password == "" {
				return user
			}
			return password
		}
		return ""
	default:
		return lastWord(r.Header.Get(s.place))
	}
}

// Strip removes what is in the credential's place, and any Authorization header.
func (s *Spec) Strip(r *http.Request) {
	r.Header.Del("Authorization")
	if s.parts != nil {
		for _, part := range *s.parts {
			part.Strip(r)
		}
		return
	}
	switch s.kind {
	case inPath, inBody: // The catalog and Apply see to these.
	case query:
		_, r.URL.RawQuery = cutParameter(r.URL.RawQuery, s.place)
	case sigV4:
		stripSignature(r)
	default:
		r.Header.Del(s.place)
	}
}

func lastWord(value string) string { return value[strings.LastIndexByte(value, ' ')+1:] }

// cutParameter returns the first value of a parameter, and the query without
// any. Letter case is ignored, as it is by some servers.
func cutParameter(rawQuery, name string) (value, rest string) {
	var kept []string
	for pair := range strings.SplitSeq(rawQuery, "&") {
		key, text, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(key)
		if !strings.EqualFold(key, name) {
			kept = append(kept, pair)
		} else if value == "" {
			value, _ = url.QueryUnescape(text)
		}
	}
	return value, strings.Join(kept, "&")
}

// SigningKey describes a secret that signs messages, and is itself never sent.
func SigningKey(key Source) (*Spec, error) { return checked(&Spec{secret: key}) }

// SigningKey returns the present value of a Spec from the function of that name.
func (r *Resolver) SigningKey(ctx context.Context, s *Spec) (string, error) {
	return r.read(ctx, s.secret)
}
