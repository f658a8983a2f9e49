package query

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/dunglas/httpsfv"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/text/refang"
)

// A place is one target or several, and perhaps a path on them. Its zero value is anywhere.
type place struct {
	target, path string
	// anyPort says that no port was given, and subdomains that the place is a whole domain.
	anyPort, subdomains bool
	// address says that the place is a bare IP address. See address.go.
	address bool
	// hasQuery says that the URL had a query, which cannot be compared.
	hasQuery bool
}

func (p place) anywhere() bool { return p.target == "" }

// covers reports whether a recorded target is at the place.
func (p place) covers(target string) bool {
	if p.anywhere() || target == p.target {
		return true
	}
	host, port := task.SplitTarget(target)
	wantedHost, wantedPort := task.SplitTarget(p.target)
	before, found := strings.CutSuffix(host, wantedHost)
	return found && (before == "" || p.subdomains && strings.HasSuffix(before, ".")) && (p.anyPort || port == wantedPort)
}

// prefix returns what every target at the place begins with.
func (p place) prefix() string {
	if p.subdomains {
		return ""
	}
	return p.target
}

// What prose puts around an address.
const openers, closers = "\"'`<(“‘«", "\"'`>)”’»,;"

// requestLine is a request's first line, or its Host header, as a log has them.
var requestLine = regexp.MustCompile(`^(?:[A-Z]{3,7} +([^\s/]\S*[./:]\S+?)(?: +HTTP/[\d.]+)?|(?i:host|:authority): +(\S+))$`)

// readPlace reads a host or a URL, as people copy them from an alert.
func readPlace(text string) (place, error) {
	text = strings.TrimSpace(text)
	if text == "" || strings.HasPrefix(text, "mcp:") {
		target, tool, _ := strings.Cut(text, "/")
		return place{target: target, path: tool}, nil
	}
	text = requestLine.ReplaceAllString(text, "$1$2")
	// A path may hold any of these marks, so it keeps them unless the address shows that they are not its own.
	bare := strings.TrimLeft(text, openers)
	if bare != text || !strings.Contains(strings.Replace(text, "//", "", 1), "/") {
		bare = strings.TrimRight(bare, closers+".")
	}
	for _, reading := range []string{bare, refang.Address(bare)} {
		if at, ok := parsePlace(reading); ok {
			return at, nil
		}
	}
	return place{}, refusal.New(refusal.InvalidRequest, "%.100q is not a host or a URL", text)
}

func parsePlace(text string) (place, bool) {
	if address, err := netip.ParseAddr(text); err == nil && address.Is6() {
		text = "[" + text + "]"
	}
	whole := text
	if !strings.Contains(text, "://") {
		whole = "https://" + text
	}
	u, err := url.Parse(whole)
	if err != nil {
		return place{}, false
	}
	scheme := strings.Replace(u.Scheme, "ws", "http", 1)
	if whole != text && u.Port() == "80" {
		scheme = "http"
	}
	at := place{path: strings.TrimSuffix(u.Path, "/"), anyPort: u.Port() == "", hasQuery: u.RawQuery != ""}
	_, notIP := netip.ParseAddr(u.Hostname())
	at.address = notIP == nil && whole != text && at.path == ""
	var host string
	host, at.subdomains = strings.CutPrefix(u.Host, "*.")
	at.target, err = catalog.Target(scheme, host)
	return at, err == nil
}

// holds reports whether a recorded path is the place's, or lies under it.
func (p place) holds(path string) bool {
	if p.path == "" {
		return true
	}
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	// What ends a sentence may or may not be part of the path.
	for _, wanted := range []string{p.path, strings.TrimSuffix(strings.TrimRight(p.path, ".,;"), "/")} {
		if rest, ok := strings.CutPrefix(path, wanted); ok && (rest == "" || rest[0] == '/') {
			return true
		}
	}
	return false
}

// readAction finds the action that an id, or a Zanjir-Attribution header, names.
func readAction(text string) (task.ID, task.Ref, bool) {
	text = strings.TrimSuffix(strings.TrimSpace(text), ".")
	if name, value, ok := strings.Cut(text, ":"); ok && strings.EqualFold(name, "Zanjir-Attribution") {
		text = strings.TrimSpace(value)
	}
	if dict, err := httpsfv.UnmarshalDictionary([]string{text}); err == nil {
		member, _ := dict.Get("action")
		if item, ok := member.(httpsfv.Item); ok {
			text, _ = item.Value.(string)
		}
	}
	return task.Parse(task.ActionPrefix, text)
}
