package credential

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"unicode"
)

// values are what a Spec's sources hold.
type values struct{ user, secret, extra string }

// A Credential is a resolved Spec. It is immutable, and prints as its name.
type Credential struct {
	spec   *Spec
	values values
	// wire is the header's value, or the query's name=value.
	wire   string
	masker *Masker
	reject func()
	parts  []*Credential
}

func newCredential(s *Spec, v values) (*Credential, error) {
	if strings.ContainsFunc(v.user+v.secret+v.extra, unicode.IsControl) {
		return nil, unavailable("the credential %s holds a line break or another control character: store the secret alone, on one line", s.Name())
	}
	c := &Credential{spec: s, values: v}
	switch value := strings.TrimSpace(v.secret); s.kind {
	case bearer:
		if scheme, token, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
			value = strings.TrimSpace(token)
		}
		c.carry(value)
	case header:
		secrets := []string{value}
		// In "Token abc", the last word may be echoed alone. A short one is no token.
		if token := lastWord(value); len(token) >= minFragment {
			secrets = append(secrets, token)
		}
		c.wire = value
		c.masker = NewMasker(secrets...)
	case query:
		c.wire = url.QueryEscape(s.place) + "=" + url.QueryEscape(value)
		c.masker = NewMasker(value)
	case basic:
		user := strings.TrimSpace(v.user)
		if s.secret == (Source{}) {
			// The one source holds a key, or USER:PASSWORD as curl takes it.
			var paired bool
			user, value, paired = strings.Cut(user, ":")
			if paired && value != "" {
				c.basic(user, value)
				break
			}
		}
		if strings.Contains(user, ":") {
			return nil, unavailable("the user of the credential %s has a colon, which Basic cannot carry: "+
				"give the user and the password separately", s.Name())
		}
		if value == "" || s.user.from == fromSecret {
			c.basic(user, value, user)
		} else {
			c.basic(user, value)
		}
	case inPath, inBody:
		c.wire = value
		c.masker = NewMasker(value)
	case sigV4:
		c.masker = NewMasker(v.secret, v.extra)
	}
	return c, nil
}

// carry makes c send a token, and mask it with some other secrets.
func (c *Credential) carry(token string, others ...string) {
	if c.spec.passwordOf != "" {
		c.basic(c.spec.passwordOf, token, others...)
	} else {
		c.wire = "Bearer " + token
		c.masker = NewMasker(append(others, token)...)
	}
}

func (c *Credential) basic(user, password string, others ...string) {
	pair := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	c.wire = "Basic " + pair
	c.masker = NewMasker(append(others, password, pair)...)
}

// Apply puts the credential on a request, in place of any that the client sent.
func (c *Credential) Apply(out *http.Request) error {
	c.spec.Strip(out)
	return c.put(out)
}

func (c *Credential) put(out *http.Request) error {
	switch {
	case c.parts != nil:
		for _, part := range c.parts {
			if err := part.put(out); err != nil {
				return err
			}
		}
	case c.spec.kind == inPath: // See PathValue.
	case c.spec.kind == inBody:
		return replaceInBody(out, c.spec.place, c.wire)
	case c.spec.kind == sigV4:
		return c.sign(out)
	case c.spec.kind != query:
		out.Header[c.spec.place] = []string{c.wire}
	case out.URL.RawQuery == "":
		out.URL.RawQuery = c.wire
	default:
		out.URL.RawQuery += "&" + c.wire
	}
	return nil
}

// Rejected says that the upstream answered 401. If the credential is a minted
// token, the next request gets a new one.
func (c *Credential) Rejected() {
	for _, part := range c.parts {
		part.Rejected()
	}
	if c.reject != nil {
		c.reject()
	}
}

// Masker returns what hides this credential in an answer.
func (c *Credential) Masker() *Masker { return c.masker }

func (c *Credential) String() string { return c.spec.Name() }

// GoString keeps the secret out of %#v.
func (c *Credential) GoString() string { return c.String() }
