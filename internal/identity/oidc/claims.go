package oidc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/token"
)

// A claimSet is what an issuer says of a user, in a JWT or at UserInfo.
type claimSet map[string]any

func readClaims(payload []byte) (all claimSet, _ error) {
	d := json.NewDecoder(bytes.NewReader(payload))
	d.UseNumber()
	if err := d.Decode(&all); err != nil {
		return nil, refuse("the JWT's claims are not a JSON object")
	}
	return all, nil
}

// text returns a claim that is a string, or "".
func (c claimSet) text(name string) string {
	text, _ := c[name].(string)
	return text
}

// complete adds the claims that only other has.
func (c claimSet) complete(other claimSet) {
	if other.emailUnverified() {
		c["email_verified"] = false
	}
	for name, value := range other {
		// oid stays the JWT's, so that an account is known by the same claim however it signs in.
		if c[name] == nil && name != "oid" {
			c[name] = value
		}
	}
}

// emailUnverified reports whether the issuer says that anyone could have entered the address.
func (c claimSet) emailUnverified() bool {
	return slices.ContainsFunc([]string{"email_verified", "xms_edov"}, func(name string) bool {
		value, said := c[name]
		return said && !slices.Contains([]string{"true", "1"}, strings.ToLower(fmt.Sprint(value)))
	})
}

func (p *Provider) login(c claimSet) Login {
	// Entra gives a user another sub at each client, and one oid at all of them.
	account := cmp.Or(c.text("oid"), c.text("sub"))
	if !recordable(account) {
		account = c.text("sub")
	}
	return Login{Issuer: p.Issuer, Subject: c.text("sub"), Account: account, Claims: p.relevant(c.list())}
}

func recordable(value string) bool { return len(value) <= maxClaim && !token.In(value) }

// list returns a NAME=VALUE for each text, number and truth value. The names of nested claims are joined by dots.
func (c claimSet) list() (claims []string) {
	var walk func(name string, value any)
	walk = func(name string, value any) {
		switch value := value.(type) {
		case nil:
		case map[string]any:
			for key, inner := range value {
				walk(name+"."+key, inner)
			}
		case []any:
			for _, item := range value {
				walk(name, item)
			}
		default:
			if text := fmt.Sprint(value); recordable(text) && !strings.Contains(name, "=") {
				claims = append(claims, name+"="+text)
			}
		}
	}
	for name, value := range c {
		if name != "email" || !c.emailUnverified() {
			walk(name, value)
		}
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}
