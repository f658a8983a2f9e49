package catalog

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Route gives a scope and fields to the requests that it matches.
type Route struct {
	// Scope and Effect are those of a route with no choice. Effect begins as the method's.
	Scope  string
	Effect Effect
	// ModelAPI is set if a model answers on this route.
	ModelAPI string
	// WebSocket lets a request upgrade to one.
	WebSocket bool
	// Explicit keeps all of the route's scopes out of every wildcard, and ExplicitScopes only some.
	Explicit       bool
	ExplicitScopes []string
	// ModelRequest says that the body is a model's request, which may ask the provider to act.
	ModelRequest bool
	// Uploads says that the route also takes files in a multipart form.
	Uploads bool
	// Bare sends its requests without the service's credential.
	Bare bool
	// Mask names the members of an answer that hold a credential.
	Mask []string
	// Place is where the route was written, for messages.
	Place fmt.Stringer

	// site is nil for a route below the service's url. address is its path, or its whole URL.
	site *site
	// slot is the parameter that the credential fills, if any.
	slot                  string
	method, address, path string
	choice                *choice
	parts                 []part
	// parameters names the path's parameters, from left to right.
	parameters          []string
	query, body, header []selector
	// rank orders routes as the tree does, and literals counts their fixed bytes.
	rank     []int
	literals int
}

func (r *Route) String() string { return r.method + " " + r.address }

// A part is one segment of a route: its fixed texts, with a parameter between
// each two. With none, it is a parameter that spans segments.
type part []string

func (p part) rest() bool    { return len(p) == 0 }
func (p part) literal() bool { return len(p) == 1 }

func (p part) fixed() int {
	n := 0
	for _, text := range p {
		n += len(text)
	}
	return n
}

// The ranks of the end of a route, and of parts. Those with parameters lie between these.
const (
	rankRest = iota
	rankEnd
	rankSpan
	rankParameter
	rankLiteral = 1 << 30
)

// rank prefers the longer literal start, and then the most fixed text.
func (p part) rank() int {
	switch {
	case p.rest():
		return rankSpan
	case p.literal():
		return rankLiteral
	}
	return rankParameter + len(p[0])<<14 + p.fixed()
}

// match fits a segment to a part with parameters, and appends their values to
// out if that is not nil. Each is non-empty; an earlier one takes all it can.
func (p part) match(segment string, out []string) ([]string, bool) {
	segment, starts := strings.CutPrefix(segment, p[0])
	segment, ends := strings.CutSuffix(segment, p[len(p)-1])
	if !starts || !ends || segment == "" {
		return out, false
	}
	first := len(out)
	for _, text := range slices.Backward(p[1 : len(p)-1]) {
		i := strings.LastIndex(segment[:len(segment)-1], text)
		if i < 1 {
			return out, false
		}
		if out != nil {
			out = append(out, segment[i+len(text):])
		}
		segment = segment[:i]
	}
	if out != nil {
		out = append(out, segment)
		slices.Reverse(out[first:])
	}
	return out, true
}

// values appends to out, which is not nil, the parameters of a path that r matches.
func (r *Route) values(out, segments []string) []string {
	for i, p := range r.parts {
		taken := 1
		if p.rest() {
			taken = len(segments) - len(r.parts[i+1:])
			out = append(out, strings.Join(segments[:taken], "/"))
		} else if !p.literal() {
			out, _ = p.match(segments[0], out)
		}
		segments = segments[taken:]
	}
	return out
}

const maxRouteLength = 2048

var (
	methodName = regexp.MustCompile(`^([A-Z][A-Z-]*|\*)$`)
	parameter  = regexp.MustCompile(`\{[^{}]*\}`)
)

// ParseRoute reads "METHOD /path".
func ParseRoute(match string) (*Route, error) {
	words := strings.Fields(match)
	if len(words) != 2 || !methodName.MatchString(strings.ToUpper(words[0])) {
		return nil, errors.New(`write one method or *, and then a path, as in "GET /calendars/{calendar}/events"`)
	}
	r := &Route{method: strings.ToUpper(words[0]), address: words[1], path: words[1]}
	if scheme, rest, whole := strings.Cut(r.address, "://"); whole && (scheme == "https" || scheme == "http") {
		host, path, _ := strings.Cut(rest, "/")
		site, err := parseSite(scheme, host)
		if err != nil {
			return nil, err
		}
		r.site = site
		r.path = "/" + path
	}
	r.Effect = effectOfMethod(r.method)
	switch {
	case r.method == http.MethodConnect:
		return nil, errors.New("a service takes no CONNECT: route the requests that would pass through the tunnel")
	case r.path[0] != '/':
		return nil, errors.New("the path begins with / and is relative to the service's url, or is a whole URL")
	case strings.ContainsAny(r.path, "?#"):
		return nil, errors.New("a route has no query: to test a parameter, declare it under fields as query.NAME")
	case len(r.path) > maxRouteLength:
		return nil, fmt.Errorf("a route's path is at most %d bytes", maxRouteLength)
	}
	if refused := checkPath(r.path); refused != nil {
		return nil, refused
	}
	texts := strings.Split(r.path[1:], "/")
	for i, text := range texts {
		last := i == len(texts)-1
		if text == "" && !last {
			return nil, errors.New("the path has an empty segment: remove the second slash")
		}
		p, err := r.parsePart(text)
		if err != nil {
			return nil, err
		}
		r.parts = append(r.parts, p)
		r.literals += p.fixed()
		if p.rest() && last {
			r.rank = append(r.rank, rankRest)
		} else if text != "" {
			r.rank = append(r.rank, p.rank())
		}
	}
	r.rank = append(r.rank, rankEnd)
	return r, nil
}

func (r *Route) parsePart(text string) (part, error) {
	p := part(parameter.Split(text, -1))
	for _, braced := range parameter.FindAllString(text, -1) {
		name, rest := strings.CutSuffix(braced[1:len(braced)-1], "...")
		switch {
		case !permission.ValidField(name):
			return nil, errors.New("a parameter's name begins with a letter, and has only letters, digits and _ . -")
		case slices.Contains(r.parameters, name) || r.site != nil && r.site.subdomain == name:
			return nil, fmt.Errorf("the parameter %s appears twice: give each its own name", name)
		case rest && braced != text:
			return nil, fmt.Errorf("{%s...} takes whole segments, so it must stand alone between slashes", name)
		case rest && slices.ContainsFunc(r.parts, part.rest):
			return nil, errors.New("only one parameter of a route may span segments: write the others as {name}")
		case rest:
			p = nil
		}
		r.parameters = append(r.parameters, name)
	}
	for i, fixed := range p {
		switch {
		case strings.ContainsAny(fixed, "{}"):
			return nil, errors.New("a brace is not paired: write a parameter as {name}")
		case strings.Contains(fixed, "*") || i == 0 && strings.HasPrefix(fixed, ":"):
			return nil, errors.New("write {name} for one segment and {name...} for the rest of the path; for the character itself, write * as %2A and : as %3A")
		case fixed == "" && i > 0 && i < len(p)-1:
			return nil, errors.New("two parameters touch, so they cannot be told apart: put text between them")
		}
		p[i] = unescape(fixed, nil)
	}
	return p, nil
}

// RouteShape returns a text that two routes share if they cannot be told apart,
// or says why match is no route.
func RouteShape(match string) (string, error) {
	r, err := ParseRoute(match)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s %q", r.method, r.parts), nil
}
