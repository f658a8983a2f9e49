package console

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// A browser takes a cookie to every port of its host, and an agent's web server may listen on one. So
// a browser's session gets a base: a path that nobody can guess, to which its cookie is confined.
//
// Links carry no base, so that they can be shared. One that is followed from a page of the console
// is sent on to that page's base. For one from elsewhere, the script remembers the base in the
// browser's storage, which no other port can read.

var basePattern = regexp.MustCompile(`^/b/[A-Z2-7]{26}\b`)

// newBase returns "" for a client that is no browser, as that goes only where it is told to.
func newBase(r *http.Request) string {
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		return ""
	}
	return "/b/" + rand.Text()
}

// baseOf returns the base under which a request was sent.
func baseOf(r *http.Request) string { return basePattern.FindString(r.RequestURI) }

// referringBase returns the base of the console's page from which a request without one came, or "".
func referringBase(r *http.Request) string {
	from, err := url.Parse(r.Referer())
	if err != nil || from.Host != r.Host || baseOf(r) != "" {
		return ""
	}
	return basePattern.FindString(from.Path)
}
