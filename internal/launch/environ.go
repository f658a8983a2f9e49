package launch

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/launch/confine"
	"github.com/zanjir/zanjir/internal/token"
)

// placeholder stands for a credential, for clients that will not start without one.
const placeholder = "zanjir-placeholder"

// A client's own variable beats both the common ones and its configuration
// file, so each is set.
var (
	proxyVariables = []string{
		"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy",
		"npm_config_proxy", "npm_config_https_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY", "grpc_proxy",
	}
	bypassVariables = []string{"NO_PROXY", "no_proxy", "npm_config_noproxy"}
)

// An environ is a list of NAME=VALUE.
type environ []string

// sameName compares names as their readers do: Windows and npm ignore case.
func sameName(a, b string) bool {
	return a == b || strings.EqualFold(a, b) && (runtime.GOOS == "windows" || strings.HasPrefix(b, "npm_config_"))
}

func (e environ) get(name string) string {
	for _, entry := range e {
		if n, value, _ := strings.Cut(entry, "="); sameName(n, name) {
			return value
		}
	}
	return ""
}

func (e *environ) unset(names ...string) {
	*e = slices.DeleteFunc(*e, func(entry string) bool {
		n, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(names, func(name string) bool { return sameName(n, name) })
	})
}

func (e *environ) set(value string, names ...string) {
	for _, name := range names {
		e.unset(name)
		*e = append(*e, name+"="+value)
	}
}

// launched reports whether a launch made this environment.
func (e environ) launched() bool { return carriesToken(e.get("HTTPS_PROXY")) }

func carriesToken(proxy string) bool { return strings.Contains(proxy, ":zt_") }

// Below reports whether this process was started, directly or not, by a launcher.
// Where the system allows, that holds whatever has become of its environment.
func Below() bool {
	e := environ(os.Environ())
	return confine.Marked() || e.launched() || e.get("ZANJIR_STEP") != ""
}

// enter makes e the environment of a command under a grant. dir holds the launch's files.
func (e *environ) enter(dir string, needs *zanjir.Environment, server, proxy *url.URL, notice func(string, ...any)) error {
	// First, since the catalog may name a variable that leads to the gateway.
	e.hide(needs)
	e.route(server, proxy, needs.Hosts, notice)
	return e.trust(dir)
}

// route sends clients to the proxy, whose user and password are the step and the token.
func (e *environ) route(server, proxy *url.URL, services []string, notice func(string, ...any)) {
	token, _ := proxy.User.Password()
	gateways := []string{server.Host}
	if outer, err := url.Parse(e.get("ZANJIR_URL")); err == nil && e.launched() {
		gateways = append(gateways, outer.Host)
	}
	e.set(server.String(), "ZANJIR_URL")
	e.set(token, "ZANJIR_TOKEN")
	e.set(proxy.User.Username(), "ZANJIR_STEP")
	e.set(proxy.String(), proxyVariables...)
	e.set("1", "NODE_USE_ENV_PROXY")
	e.set("basic", "GIT_HTTP_PROXY_AUTHMETHOD")

	var bypass []string
	for _, name := range bypassVariables {
		for _, host := range strings.FieldsFunc(e.get(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			if !slices.Contains(gateways, host) && !slices.Contains(bypass, host) && !coversAny(host, services) {
				bypass = append(bypass, host)
			}
		}
	}
	if len(bypass) > 0 {
		notice("NO_PROXY is set, so requests to these hosts skip the gateway and go unrecorded: %s", strings.Join(bypass, ", "))
	}
	// With its port, or every service on the gateway's host would go unrecorded too.
	// Most clients know the wildcard only when it stands alone.
	if !slices.Equal(bypass, []string{"*"}) {
		bypass = append(bypass, server.Host)
	}
	e.set(strings.Join(bypass, ","), bypassVariables...)
}

// coversAny reports whether some client would take an entry of NO_PROXY to cover one of these hosts.
func coversAny(entry string, hosts []string) bool {
	entry = strings.ToLower(strings.TrimLeft(entry, "*."))
	block, _ := netip.ParsePrefix(entry)
	name := (&url.URL{Host: entry}).Hostname()
	return slices.ContainsFunc(hosts, func(host string) bool {
		u := &url.URL{Host: host}
		ip, _ := netip.ParseAddr(u.Hostname())
		return block.Contains(ip) || entry == u.Hostname() || strings.HasSuffix(u.Hostname(), name)
	})
}

// fetchGitOverHTTPS turns the SSH remotes of these hosts into ones that the gateway serves.
func (e *environ) fetchGitOverHTTPS(hosts []string) {
	count, _ := strconv.Atoi(e.get("GIT_CONFIG_COUNT"))
	for _, host := range hosts {
		name := (&url.URL{Host: host}).Hostname()
		for _, remote := range []string{"git@" + name + ":", "ssh://git@" + name + "/"} {
			e.set("url.https://"+host+"/.insteadOf", fmt.Sprint("GIT_CONFIG_KEY_", count))
			e.set(remote, fmt.Sprint("GIT_CONFIG_VALUE_", count))
			count++
			e.set(strconv.Itoa(count), "GIT_CONFIG_COUNT")
		}
	}
}

// bypassProxyFor lets a client that has been given the server's own address reach it.
func (e *environ) bypassProxyFor(server string) {
	if hosts := e.get("NO_PROXY"); hosts != "*" {
		e.set(hosts+","+server, bypassVariables...)
	}
}

// hide removes what the command must not see.
func (e *environ) hide(needs *zanjir.Environment) {
	e.unset("ZANJIR_KEY", "ZANJIR_MASTER_KEY_FILE")
	e.unset(slices.DeleteFunc(slices.Clone(needs.Hidden), extended)...)
	e.set(placeholder, slices.DeleteFunc(slices.Clone(needs.Placeholders), extended)...)
	// AWS's clients would find the region in ~/.aws, which is hidden with the keys.
	if needs.AWSRegion != "" && e.get("AWS_REGION")+e.get("AWS_DEFAULT_REGION") == "" {
		e.set(needs.AWSRegion, "AWS_REGION", "AWS_DEFAULT_REGION")
	}
}

// extended reports whether a launch builds on the user's value of a variable.
func extended(name string) bool {
	names := slices.Concat(bypassVariables, rootVariables, []string{"WGETRC", "ZANJIR_CA", "JAVA_TOOL_OPTIONS"})
	return slices.ContainsFunc(names, func(known string) bool { return sameName(name, known) })
}

// hideKeyCopies removes the variables that ZANJIR_KEY was copied from, such as a CI
// job's ID token. With one, the command could open tasks of its own. A JWT has no
// mark of ours, so only the launch that was given it can tell it from another.
func (e *environ) hideKeyCopies(notice func(string, ...any)) {
	key := token.Trim(e.get("ZANJIR_KEY"))
	if !token.IsKey(key) && !oidc.IsJWT(key) {
		return
	}
	e.unset("ZANJIR_KEY")
	*e = slices.DeleteFunc(*e, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		found := strings.Contains(value, key)
		if found {
			notice("%s holds the same as ZANJIR_KEY, so the command does not get it", token.Mask(name))
		}
		return found
	})
}

// Outside returns env without a caller's key or token, and without whatever a
// launch put there, for a process that must not act as that caller.
func Outside(env []string) []string {
	e := environ(slices.Clone(env))
	if e.launched() {
		e.unset(bypassVariables...)
	}
	e.unset("ZANJIR_URL", "ZANJIR_KEY", "ZANJIR_TOKEN", "ZANJIR_STEP")
	options := ourJavaOptions.ReplaceAllString(e.get("JAVA_TOOL_OPTIONS"), "")
	e.unset("JAVA_TOOL_OPTIONS")
	if options != "" {
		e.set(options, "JAVA_TOOL_OPTIONS")
	}
	return slices.DeleteFunc(e, func(entry string) bool {
		_, value, _ := strings.Cut(entry, "=")
		base := filepath.Base(value)
		ours := (base == bundleFile || base == wgetFile) && strings.HasPrefix(filepath.Base(filepath.Dir(value)), dirPrefix)
		return ours || value == placeholder || carriesToken(value)
	})
}
