package gateway_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/gateway"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

func TestStrictClientBeforeAndAfterRestart(t *testing.T) {
	python := testenv.Program(t, "python3")
	t.Parallel()
	f := start(t, setup{})
	ca := f.read(must.Get(f.Owner.HTTP.Get(f.URL + "/ca.pem"))).text
	const script = `
import http.client, ssl, sys
gateway, host, login = sys.argv[1:]
context = ssl.create_default_context(cadata=sys.stdin.read())
context.verify_flags |= ssl.VERIFY_X509_STRICT
conn = http.client.HTTPSConnection(gateway, context=context)
conn.set_tunnel(host, 443, {"Proxy-Authorization": login})
conn.request("GET", "/v1/x")
print(conn.getresponse().status)
`
	for range 2 {
		cmd := exec.CommandContext(f.context(), python, "-c", script, strings.TrimPrefix(f.URL, "http://"), serviceHost, basic("zanjir", f.root.Token))
		cmd.Stdin = strings.NewReader(ca)
		out, _ := cmd.CombinedOutput()
		equal(t, "Python", strings.TrimSpace(string(out)), "200")
		f.Restart()
	}
}

func TestClockPassesLeafAndNearsEndOfCA(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	old := f.passes(f.send("GET", "/x", "")).TLS.PeerCertificates[0]
	later := old.NotAfter.Add(time.Hour)
	f.Advance(time.Until(later))
	token := f.Open("api.read").Token
	transport := f.transport(token)
	transport.TLSClientConfig.Time = func() time.Time { return later }
	f.client = f.clientOn(transport, token)
	f.passes(f.send("GET", "/x", ""))

	equal(t, "warnings", len(must.Get(f.Owner.Status(t.Context())).Warnings), 0)
	f.Advance(time.Until(time.Now().AddDate(9, 8, 0)))
	equal(t, "warnings four months ahead", len(must.Get(f.Owner.Status(t.Context())).Warnings), 1)
}

func TestProxyChallengesStrangers(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	// As git does, all on one connection.
	w := f.dial()
	for _, line := range []string{"CONNECT api.example:443", "GET http://api.example/v1/x"} {
		for _, login := range []string{"X: y", "Proxy-Authorization: " + basic("zanjir", token.NewToken(token.Random(token.HintLength))),
			"Proxy-Authorization: " + basic("zanjir", f.Owner.Credential)} {
			a := w.say("%s HTTP/1.1\nHost: api.example\n%s\n\n", line, login).answer()
			f.refused(a, 407, "unauthenticated")
			equal(t, "challenge", a.Header.Get("Proxy-Authenticate"), `Basic realm="zanjir"`)
		}
	}
	w.say("CONNECT api.example:443 HTTP/1.1\nHost: api.example\nProxy-Authorization: %s\n\n", basic("zanjir", f.root.Token))
	equal(t, "CONNECT", w.response("CONNECT").StatusCode, 200)
	equal(t, "records", len(f.Actions(zanjir.ActionQuery{})), 0)
}

func TestBaseURLRefusesStrangersAndUnknownServices(t *testing.T) {
	t.Parallel()
	f := start(t, setup{door: baseURL})
	f.denied(f.send("GET", f.URL+"/s/other/x", ""), 403, "no_route")
	f.client = f.clientOf("")
	f.refused(f.send("GET", "/x", ""), 401, "unauthenticated")
	f.refused(f.send("GET", "/x", "", "Authorization", "Bearer "+f.Owner.Credential), 401, "unauthenticated")
}

func TestEachRequestOnAConnectionIsDecided(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		grant := f.Open("api.read:path=one")
		dials := f.countDials(grant.Token)
		action := f.action(f.passes(f.send("GET", "/one", "")).Response)
		equal(t, "record", fmt.Sprintln(action.GrantID, action.ParentStep, action.Scope, action.Target, action.Path, action.Credential),
			fmt.Sprintln(grant.GrantID, grant.StepID, "api.read", serviceHost, "/v1/one", "api-key"))
		post := f.send("POST", "/one", "x")
		f.denied(post, 403, "scope_not_granted")
		equal(t, "names what is needed", strings.Contains(post.text, `"needed":"api.write:path=one"`), true)
		f.denied(f.send("GET", "/two", ""), 403, "scope_not_granted")
		f.passes(f.send("GET", "/one", ""))
		equal(t, "connections", dials.Load(), 1)
	})
}

// countDials gives the fixture a client of token that keeps to one connection if it can.
func (f *fixture) countDials(token string) *atomic.Int64 {
	var dials atomic.Int64
	transport := f.transport(token)
	transport.MaxConnsPerHost = 1
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	f.client = f.clientOn(transport, token)
	return &dials
}

func TestRefusalIsReadableInsideTunnel(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		local := strings.Replace(f.mock.URL, "127.0.0.1", "localhost", 1)
		// Had the name been resolved, these would say private_address.
		f.denied(f.send("GET", local, ""), 403, "scope_not_granted")
		for _, scope := range []string{"web.read", "web.tunnel"} {
			f.revoke(f.as(scope + ":host=localhost:*").TaskID)
			f.denied(f.send("GET", local, ""), 403, "revoked")
		}
		equal(t, "upstream connections", f.dialled.Load(), 0)
	}, proxy1, proxy2, proxyHTTP)
}

func TestTunnelNamesMustAgree(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	for _, c := range []struct {
		serverName, target, host string
		agree                    bool
	}{
		{"api.example", "/v1/x", "API.example.:443", true},
		{"other.example", "/v1/x", "api.example", false},
		{"api.example", "/v1/x", "other.example", false},
		{"other.example", "/v1/x", "other.example", false},
		{"api.example", "/v1/x", "api.example:8443", false},
		{"api.example", "https://other.example/v1/x", "api.example", false},
	} {
		a := f.connect("api.example:443", f.root.Token).secure(c.serverName).say("GET %s HTTP/1.1\nHost: %s\n\n", c.target, c.host).answer()
		if c.agree {
			f.passes(a)
		} else {
			f.denied(a, 400, "ambiguous_request")
		}
	}
	nested := f.connect("api.example:443", f.root.Token).secure(serviceHost).say("CONNECT api.example:443 HTTP/1.1\nHost: api.example\n\n")
	f.denied(nested.answer(), 400, "ambiguous_request")

	f.door = proxy2
	f.client = f.clientOf(f.root.Token)
	r := f.request("GET", "/x", nil)
	r.Host = "other.example"
	f.denied(f.read(f.begin(r)), 400, "ambiguous_request")
}

func TestWebDoesNotReachPrivateAddresses(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		// The service's connection to the same address is there to be reused.
		f.passes(f.send("GET", "/x", ""))
		f.as("web.read:host=localhost:*", "web.read:host="+f.mockHost())
		f.denied(f.send("GET", f.mock.URL, ""), 403, "private_address")
		f.denied(f.send("GET", strings.Replace(f.mock.URL, "127.0.0.1", "localhost", 1), ""), 403, "private_address")

		host := listen(t, func(net.Conn) { t.Error("dialled") })
		grant := f.Open("web.tunnel:host=" + host)
		_ = ends(t, "the tunnel", f.connect(host, grant.Token))
		equal(t, "the tunnel's record", f.latest(grant).Reason, "private_address")
		equal(t, "upstream connections", f.dialled.Load(), 1)
	}, proxy1, proxy2, proxyHTTP)
}

// A name may resolve one way when it is inspected and another when it is dialled.
func TestAddressIsJudgedAgainWhenDialled(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	e := gateway.NewEgress()
	_, err := e.RoundTrip(f.request("GET", f.mock.URL, nil))
	equal(t, "refusal", refusal.CodeOf(err), refusal.PrivateAddress)
	equal(t, "upstream connections", f.dialled.Load(), 0)
}

func TestWebNeverReachesTheGateway(t *testing.T) {
	t.Parallel()
	// With ::1 not allowed, no address of localhost is left.
	f := start(t, setup{network: allowLoopback})
	f.as("api.read", "web.read:host=localhost:*", "web.read:host=127.0.0.1:*")
	f.passes(f.send("GET", f.mock.URL, ""))
	f.denied(f.send("GET", strings.Replace(f.URL, "127.0.0.1", "localhost", 1)+"/healthz", ""), 403, "private_address")
	// Its literal address means a client that ignores the port in NO_PROXY.
	f.passes(f.send("GET", f.URL+"/s/api/x", "", "Zanjir-Token", f.root.Token))
	equal(t, "Proxy-Authorization", f.last().Header.Get("Proxy-Authorization"), "")
}

func TestHeaderLimit(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		f.passes(f.send("GET", "/x", "", "Big", strings.Repeat("a", 63<<10)))
		for _, a := range []answer{f.send("GET", "/x", "", "Big", strings.Repeat("a", 64<<10)), f.send("GET", "/x?"+strings.Repeat("a", 64<<10), "")} {
			f.refused(a, 413, "too_large")
			equal(t, "names the limit", strings.Contains(a.text, "64 KiB"), true)
		}
		equal(t, "requests upstream", len(f.seen()), 1)
	})
}

func TestFaultsAreNotDenials(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		f.handler = func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
		a := f.send("GET", "/x", "")
		f.refused(a, 502, "upstream_failed")
		equal(t, "outcome", f.outcome(a.Response).Error, "upstream_failed")

		must.Get(f.Owner.RemoveSecret(t.Context(), "api-key"))
		a = f.send("GET", "/x", "")
		f.refused(a, 503, "credential_unavailable")
		equal(t, "outcome", f.outcome(a.Response).Error, "credential_unavailable")
		equal(t, "requests upstream", len(f.seen()), 1)
	})
}

func TestUpstreamCertificateIsVerified(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.WriteConfig(strings.Replace(string(must.Get(os.ReadFile(filepath.Join(string(f.Home), "zanjir.yaml")))), "ca_file: upstream.pem", allowLoopback, 1))
	must.Get(0, f.Node.Reload())
	f.refused(f.send("GET", "/x", ""), 502, "upstream_failed")
	equal(t, "requests upstream", len(f.seen()), 0)
}
