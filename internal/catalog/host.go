package catalog

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// An origin is a scheme, host and port, each in its one form.
type origin struct {
	scheme, host string
	port         uint16
}

// Target gives a host its one form: lower-case ASCII, with no trailing dot,
// and with its port unless that is the scheme's default.
func Target(scheme, hostport string) (string, error) {
	o, refused := parseOrigin(scheme, hostport)
	if refused != nil {
		return "", refused
	}
	return o.target(), nil
}

func (o origin) usual() bool {
	return o.scheme == "https" && o.port == 443 || o.scheme == "http" && o.port == 80
}

func (o origin) target() string {
	if o.usual() {
		return o.host
	}
	return o.host + ":" + strconv.Itoa(int(o.port))
}

// near reports whether two origins are likely to be one server: they have one
// port, or the ports of HTTP and HTTPS.
func (o origin) near(other origin) bool {
	standard := func(port uint16) bool { return port == 80 || port == 443 }
	return o.host == other.host && (o.port == other.port || standard(o.port) && standard(other.port))
}

func parseOrigin(scheme, hostport string) (origin, *refusal.Error) {
	var o origin
	switch strings.ToLower(scheme) {
	case "https", "wss":
		o.scheme = "https"
		o.port = 443
	case "http", "ws":
		o.scheme = "http"
		o.port = 80
	default:
		return o, invalid("the scheme %.20q is not served: use https or http", scheme)
	}
	host := hostport
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		if digits := host[i+1:]; digits != "" {
			port, err := strconv.ParseUint(digits, 10, 16)
			if err != nil || port == 0 {
				return o, invalid("the port is not a number from 1 to 65535: write HOST or HOST:PORT, with an IPv6 address in brackets")
			}
			o.port = uint16(port)
		}
		host = host[:i]
	}
	var refused *refusal.Error
	o.host, refused = canonicalHost(host)
	return o, refused
}

func canonicalHost(host string) (string, *refusal.Error) {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		inner, closed := strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		switch {
		case !closed || err != nil || !addr.Is6() || addr.Zone() != "":
			return "", invalid("the host is not an IPv6 address without a zone, such as [2001:db8::1]")
		case addr.Is4In6():
			return addr.Unmap().String(), nil
		}
		return "[" + addr.String() + "]", nil
	}
	name, ok := asciiName(host)
	name = strings.TrimSuffix(name, ".")
	if !ok || name == "" || len(name) > 253 || name[0] == '.' || name[len(name)-1] == '.' || strings.Contains(name, "..") {
		return "", invalid("the host is not a name or an address: write it like example.com, 192.0.2.1 or [2001:db8::1]")
	}
	// Resolvers read a name that ends in a number as an address, each in its own way.
	if last := name[strings.LastIndexByte(name, '.')+1:]; numeric(last) {
		if _, err := netip.ParseAddr(name); err != nil {
			return "", ambiguous("the host %q may be read as an address: write four decimal numbers, with no leading zeros", name)
		}
	}
	return name, nil
}

func numeric(label string) bool {
	if digits, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.TrimLeft(digits, "0123456789abcdef") == ""
	}
	return strings.TrimLeft(label, "0123456789") == ""
}

// hostNames maps names as browsers do, which allow underscores and hyphens anywhere.
var hostNames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

func asciiName(name string) (string, bool) {
	if plainName(name) {
		return name, true
	}
	if len(name) > 1024 {
		return "", false
	}
	name, err := hostNames.ToASCII(name)
	return name, err == nil && plainName(name)
}

func plainName(name string) bool {
	for i := range len(name) {
		if c := name[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '.' && c != '-' && c != '_' {
			return false
		}
	}
	return true
}

// hostPattern drops both default ports, as a permission names no scheme. A
// tunnel's only default is 443.
func hostPattern(scope string, p permission.Pattern) (string, error) {
	text := strings.TrimSpace(p.Text)
	if p.Op != permission.Prefix && scope != WebTunnel {
		text = strings.TrimSuffix(text, ":80")
	}
	if strings.Contains(text, "/") {
		return "", errors.New("a host has no scheme or path: write https://example.com/docs/ as host=example.com,path=/docs/*")
	}
	if p.Op == permission.Exact {
		return Target("https", text)
	}
	name, port, hasPort := strings.Cut(text, ":")
	if strings.ContainsAny(text, "[]") {
		return strings.ToLower(text), nil
	}
	name, ok := asciiName(name)
	if !ok || strings.TrimLeft(port, "0123456789") != "" {
		return "", errors.New("no host could match it: write it like example.com, *.example.com or localhost:*")
	}
	if p.Op == permission.Suffix || hasPort {
		name = strings.TrimSuffix(name, ".")
	}
	if p.Op == permission.Suffix && port == "443" {
		hasPort = false
	}
	if err := checkOpenEnd(p.Op, name, hasPort); err != nil {
		return "", err
	}
	if hasPort {
		name += ":" + port
	}
	if name == "" {
		return "", errors.New("it names no host: leave the host out to allow every one")
	}
	return name, nil
}

// checkOpenEnd refuses a pattern whose * could stand for part of another owner's domain.
func checkOpenEnd(op permission.Op, name string, hasPort bool) error {
	bare := strings.Trim(name, ".")
	switch {
	case bare == "":
	case op == permission.Prefix && !hasPort:
		return fmt.Errorf("it would also match %s.evil.example: write host=%[1]s, or host=%[1]s:* for its other ports", bare)
	case op == permission.Suffix && name[0] != '.':
		return fmt.Errorf("it would also match evil%s: write host=%[1]s|*.%[1]s", bare)
	}
	return nil
}
