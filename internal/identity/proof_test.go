package identity_test

import (
	"bufio"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity/identitytest"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const services = `
services:
  api:
    url: https://api.example
    upstream: %[1]s
    routes: [{match: "GET /{path...}", scope: api.read}, {match: "POST /{path...}", scope: api.write}]
  plain:
    url: http://plain.example
    upstream: %[1]s
    routes: [{match: "GET /{path...}", scope: plain.read}]
  search:
    url: http://search.example
    upstream: %[1]s
    routes: [{match: "GET /query", scope: search.query}]
    hop: {actor: search-proxy, allow: [api.read]}
  tools:
    mcp: {url: "%[1]s/mcp"}
network: {allow_private: [127.0.0.1]}
`

const unproven = "invalid_dpop_proof"

// A bound is a server, an upstream, and a task whose root is bound to key.
type bound struct {
	*servertest.Server
	t    *testing.T
	key  *identitytest.Key
	root *zanjir.Issued
	// last holds the headers that the upstream saw last.
	last atomic.Pointer[http.Header]
	seen atomic.Int64
}

func newBound(t *testing.T, start func(testing.TB, string) *servertest.Server) *bound {
	t.Parallel()
	b := &bound{t: t, key: identitytest.NewKey()}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.last.Store(&r.Header)
		b.seen.Add(1)
		if r.URL.Path == "/mcp" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"jsonrpc": "2.0", "id": 1, "result": {"tools": [], "content": []}}`)
		} else if hop := r.Header.Get("Zanjir-Token"); hop != "" && b.direct("GET", b.URL+"/s/api/x", "Authorization", "Bearer "+hop) != nil {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(upstream.Close)
	b.Server = start(t, fmt.Sprintf(services, upstream.URL))
	b.root = b.open("", b.key.KeyID)
	return b
}

func alone(t testing.TB, config string) *servertest.Server { return servertest.New(t, config) }

func (b *bound) open(resume, key string) *zanjir.Issued {
	terms := zanjir.Terms{Allow: []string{"api.read", "plain.read", "search.query", "web.tunnel", "tools.call"}, Ask: []string{"api.write"}, DPoPKey: key}
	return must.Get(b.Owner.OpenTask(b.t.Context(), zanjir.TaskRequest{Purpose: "test", Resume: resume, Terms: terms}))
}

// roundTrip takes headers as name and value in turn.
func roundTrip(through http.RoundTripper, method, url string, header ...string) error {
	req := must.Get(http.NewRequest(method, url, nil))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	resp, err := through.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err = zanjir.ResponseError(resp); err == nil && resp.StatusCode/100 != 2 {
		return fmt.Errorf("status %d", resp.StatusCode)
	} else if code(err) == unproven && !strings.HasPrefix(resp.Header.Get("WWW-Authenticate"), "DPoP ") {
		return fmt.Errorf("no challenge with %v", err.Error())
	}
	return err
}

func (b *bound) direct(method, url string, header ...string) error {
	return roundTrip(b.Owner.HTTP.Transport, method, url, header...)
}

func (b *bound) get(url, token, proof string) error {
	return b.direct("GET", url, "Authorization", "DPoP "+token, "DPoP", proof)
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// proving returns a client that signs a proof for each call.
func (b *bound) proving(key *identitytest.Key, token string) *zanjir.Client {
	c := b.Owner.As(token)
	c.HTTP = &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		r.Header.Set("Authorization", "DPoP "+token)
		r.Header.Set("DPoP", key.Proof(r.Method, r.URL.String(), token))
		return b.Owner.HTTP.Transport.RoundTrip(r)
	})}
	return c
}

func TestABoundGrantNeedsAProofAtEveryDoor(t *testing.T) {
	b := newBound(t, alone)
	token := b.root.Token
	proxy := must.Get(b.proving(b.key, token).Transport(t.Context()))
	defer proxy.CloseIdleConnections()
	direct := b.Owner.HTTP.Transport
	doors := []struct {
		through http.RoundTripper
		url     string
		header  []string
	}{
		{proxy, "https://api.example/a%2Fb", nil},
		{proxy, "https://api.example/x", []string{"Authorization", "DPoP " + token}},
		{proxy, "http://plain.example/x", nil},
		{direct, b.URL + "/s/api/x", []string{"Authorization", "DPoP " + token}},
		{direct, b.URL + "/s/api/x", []string{"Zanjir-Token", token}},
	}
	for i, door := range doors {
		send := func(header ...string) error {
			return roundTrip(door.through, "GET", door.url+"?q=1", append(header, door.header...)...)
		}
		want(t, unproven, send(), "bound to a key")
		want(t, unproven, send("DPoP", identitytest.NewKey().Proof("GET", door.url, token)), "another key")
		proof := b.key.Proof("GET", door.url, token)
		want(t, "ok", send("DPoP", proof))
		want(t, unproven, send("DPoP", proof), "used before")
		equal(t, "requests upstream", b.seen.Load(), int64(i+1))
		equal(t, "what went upstream", b.last.Load().Get("DPoP")+b.last.Load().Get("Authorization"), "")
	}
	denied := b.Actions(zanjir.ActionQuery{Decision: "deny"})
	equal(t, "recorded denials", len(denied), 3*len(doors))
	equal(t, "their reason", denied[0].Reason, unproven)
	url := b.URL + "/s/api/x"
	want(t, unproven, b.direct("GET", url, "Authorization", "Bearer "+token, "DPoP", b.key.Proof("GET", url, token)), "no bearer token")
}

func TestABoundGrantNeedsAProofAtTheMCPDoor(t *testing.T) {
	b := newBound(t, alone)
	url := b.URL + "/mcp/tools"
	for i, method := range []string{"tools/list", "tools/call"} {
		posting := transport(func(r *http.Request) (*http.Response, error) {
			r.Body = io.NopCloser(strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "` + method + `", "params": {"name": "echo"}}`))
			r.Header.Set("Content-Type", "application/json")
			r.Header.Set("Authorization", "DPoP "+b.root.Token)
			return b.Owner.HTTP.Transport.RoundTrip(r)
		})
		proof := b.key.Proof("POST", url, b.root.Token)
		want(t, unproven, roundTrip(posting, "POST", url))
		want(t, "ok", roundTrip(posting, "POST", url, "DPoP", proof))
		want(t, unproven, roundTrip(posting, "POST", url, "DPoP", proof))
		equal(t, "requests upstream", b.seen.Load(), int64(i+1))
		equal(t, "what went upstream", b.last.Load().Get("DPoP")+b.last.Load().Get("Authorization"), "")
	}
	equal(t, "recorded denials", len(b.Actions(zanjir.ActionQuery{Decision: "deny"})), 4)
	for _, method := range []string{"GET", "DELETE"} {
		want(t, unproven, b.direct(method, url, "Zanjir-Token", b.root.Token))
	}
}

func TestAnOpaqueTunnelNeedsAProofWithItsConnect(t *testing.T) {
	b := newBound(t, alone)
	host := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer host.Close()
	go func() {
		for conn, err := host.Accept(); err == nil; conn, err = host.Accept() {
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	tunnel := func(header string) string {
		conn := must.Get(net.Dial("tcp", strings.TrimPrefix(b.URL, "http://")))
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nZanjir-Token: %s\r\n%s\r\nhello\n", host.Addr(), b.root.Token, header)
		from := bufio.NewReader(conn)
		must.Get(http.ReadResponse(from, &http.Request{Method: "CONNECT"}))
		echo, _ := from.ReadString('\n')
		return echo
	}
	proof := "DPoP: " + b.key.Proof("CONNECT", "https://"+host.Addr().String(), b.root.Token) + "\r\n"
	equal(t, "without a proof", tunnel(""), "")
	equal(t, "with one", tunnel(proof), "hello\n")
	equal(t, "with the same", tunnel(proof), "")
	var reasons []string
	for _, a := range b.Actions(zanjir.ActionQuery{Scope: "web.tunnel"}) {
		reasons = append(reasons, a.Reason)
	}
	equal(t, "the record", strings.Join(reasons, "/"), unproven+"//"+unproven)
}

func TestABoundGrantNeedsAProofAtEveryRoute(t *testing.T) {
	b := newBound(t, alone)
	walked := 0
	for _, route := range routes(b.URL) {
		method, url, _ := strings.Cut(route, " ")
		want(t, unproven, b.direct(method, url, "Authorization", "DPoP "+b.root.Token))
		walked++
	}
	if walked < 20 {
		t.Fatalf("only %d routes", walked)
	}
	url := b.URL + "/v1/self"
	proof := b.key.Proof("GET", url, b.root.Token)
	want(t, "ok", b.get(url, b.root.Token, proof))
	want(t, unproven, b.get(url, b.root.Token, proof), "used before")
}

func TestWhatMakesAProofGood(t *testing.T) {
	b := newBound(t, alone)
	token, url := b.root.Token, b.URL+"/s/api/a%2Fb/~c"
	sign := func(algorithm jose.SignatureAlgorithm, key any, options *jose.SignerOptions) string {
		return identitytest.Sign(jose.SigningKey{Algorithm: algorithm, Key: key}, options, identitytest.ProofClaims("GET", url, token))
	}
	with := func(c claims) string { return b.key.Proof("GET", url, token, c) }
	typed := func() *jose.SignerOptions { return (&jose.SignerOptions{}).WithType("dpop+jwt") }
	for name, row := range map[string][2]string{
		"no JWT":              {"proof", "not a JWT"},
		"too long":            {with(claims{"pad": strings.Repeat("x", 9000)}), "8 KiB"},
		"no typ":              {sign(jose.ES256, b.key.Key, &jose.SignerOptions{EmbedJWK: true}), "typ"},
		"no jwk":              {sign(jose.ES256, b.key.Key, typed()), "jwk"},
		"a private jwk":       {sign(jose.ES256, b.key.Key, typed().WithHeader("jwk", b.key.JSONWebKey)), "public jwk"},
		"a shared secret":     {sign(jose.HS256, make([]byte, 32), typed().WithHeader("jwk", b.key.Public())), "signed with"},
		"another's signature": {sign(jose.ES256, identitytest.NewKey().Key, typed().WithHeader("jwk", b.key.Public())), "signature"},
		"no jti":              {with(claims{"jti": nil}), "jti"},
		"no iat":              {with(claims{"iat": nil}), "iat"},
		"iat in milliseconds": {with(claims{"iat": time.Now().UnixMilli()}), "seconds"},
		"old":                 {with(claims{"iat": time.Now().Unix() - 62}), "clock"},
		"early":               {with(claims{"iat": time.Now().Unix() + 120}), "clock"},
		"another method":      {with(claims{"htm": "POST"}), "another request"},
		"another path":        {with(claims{"htu": b.URL + "/s/api/a/b/~c"}), "another request"},
		"another host":        {with(claims{"htu": "http://127.0.0.1/s/api/a%2Fb/~c"}), "another request"},
		"another scheme":      {with(claims{"htu": "https" + url[4:]}), "another request"},
		"another token":       {b.key.Proof("GET", url, b.open("", b.key.KeyID).Token), "ath"},
		"no token":            {with(claims{"ath": nil}), "ath"},
	} {
		t.Run(name, func(t *testing.T) { want(t, unproven, b.get(url, token, row[0]), row[1]) })
	}
	want(t, unproven, b.direct("GET", url, "Zanjir-Token", token, "DPoP", with(nil), "DPoP", with(nil)), "one DPoP header")
	equal(t, "requests upstream", b.seen.Load(), 0)
	want(t, "ok", b.get(url, token, with(claims{"htu": "HTTP" + b.URL[4:] + "/s/api/a%2fb/%7Ec?q#f"})))
	want(t, "ok", b.direct("GET", url, "Zanjir-Token", token, "X-Forwarded-Proto", "https", "DPoP", with(claims{"htu": "https" + url[4:]})))

	for _, row := range []struct {
		algorithm jose.SignatureAlgorithm
		key       crypto.Signer
		wanted    string
	}{
		{jose.EdDSA, ed25519.NewKeyFromSeed([]byte(rand.Text() + "filler")), "ok"},
		{jose.PS256, must.Get(rsa.GenerateKey(rand.Reader, 2048)), "ok"},
		{jose.RS256, must.Get(rsa.GenerateKey(rand.Reader, 1024)), unproven},
	} {
		public := jose.JSONWebKey{Key: row.key.Public()}
		token = b.open("", base64.RawURLEncoding.EncodeToString(must.Get(public.Thumbprint(crypto.SHA256)))).Token
		want(t, row.wanted, b.get(url, token, sign(row.algorithm, row.key, typed().WithHeader("jwk", public))))
	}
}

// race sends one proof to each server several times at once, and returns how often it passed.
func (b *bound) race(servers ...*servertest.Server) int64 {
	const url = "http://plain.example/x"
	proof := b.key.Proof("GET", url, b.root.Token)
	var passed atomic.Int64
	var all sync.WaitGroup
	for _, s := range servers {
		proxy := &http.Transport{Proxy: http.ProxyURL(must.Get(http.NewRequest("GET", s.URL, nil)).URL), DisableKeepAlives: true}
		for range 6 {
			all.Go(func() {
				if err := roundTrip(proxy, "GET", url, "Zanjir-Token", b.root.Token, "DPoP", proof); err == nil {
					passed.Add(1)
				} else {
					equal(b.t, "the refusal", code(err), unproven)
				}
			})
		}
	}
	all.Wait()
	return passed.Load()
}

func TestAReplayIsRefusedAcrossARestart(t *testing.T) {
	b := newBound(t, alone)
	equal(t, "uses of one proof", b.race(b.Server), 1)
	const url = "http://plain.example/x"
	proof := b.key.Proof("GET", url, b.root.Token, claims{"iat": time.Now().Unix() + 50})
	send := func() error {
		proxy := &http.Transport{Proxy: http.ProxyURL(must.Get(http.NewRequest("GET", b.URL, nil)).URL), DisableKeepAlives: true}
		return roundTrip(proxy, "GET", url, "Zanjir-Token", b.root.Token, "DPoP", proof)
	}
	want(t, "ok", send())
	b.Restart()
	want(t, unproven, send(), "used before")
}

func TestAReplayIsRefusedAcrossNodes(t *testing.T) {
	b := newBound(t, func(t testing.TB, config string) *servertest.Server {
		return servertest.New(t, config, servertest.OnPostgres(t))
	})
	second, third := b.Join(), b.Join()
	for range 10 {
		equal(t, "uses of one proof", b.race(b.Server, second, third), 1)
	}
	equal(t, "requests upstream", b.seen.Load(), 10)
}

func TestAHeldRequestSpendsItsProofOnce(t *testing.T) {
	b := newBound(t, alone)
	url := b.URL + "/s/api/x"
	header := []string{"Zanjir-Token", b.root.Token, "DPoP", b.key.Proof("POST", url, b.root.Token)}
	held := make(chan error, 1)
	go func() { held <- b.direct("POST", url, header...) }()
	var pending []zanjir.Approval
	for len(pending) == 0 && len(held) == 0 {
		pending = must.Get(b.Owner.Approvals(t.Context(), zanjir.ApprovalQuery{})).Approvals
	}
	want(t, unproven, b.direct("POST", url, header...), "used before")
	b.Advance(5 * time.Minute)
	must.Get(b.Owner.Answer(t.Context(), pending[0].ID, zanjir.ApprovalAnswer{Approve: true}))
	want(t, "ok", <-held)
}

func TestChildrenInheritTheBindingAndHopsDoNot(t *testing.T) {
	b := newBound(t, alone)
	spawn := func(key string) (*zanjir.Issued, error) {
		return b.proving(b.key, b.root.Token).Spawn(t.Context(), zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "child", Allow: []string{"api.read"}, DPoPKey: key}})
	}
	heir, other := must.Get(spawn("")), identitytest.NewKey()
	want(t, unproven, errOf(b.Owner.As(heir.Token).Self(t.Context())))
	equal(t, "its key", must.Get(b.proving(b.key, heir.Token).Self(t.Context())).Grant.DPoPKey, b.key.KeyID)
	apart := must.Get(spawn(other.KeyID))
	want(t, unproven, errOf(b.proving(b.key, apart.Token).Self(t.Context())), "another key")
	want(t, "ok", errOf(b.proving(other, apart.Token).Self(t.Context())))
	want(t, "invalid_request", errOf(spawn(other.KeyID+"=")), "thumbprint")

	// The upstream, as a tool proxy, calls on with its own token and no proof.
	url := b.URL + "/s/search/query"
	want(t, "ok", b.get(url, b.root.Token, b.key.Proof("GET", url, b.root.Token)))
	equal(t, "the hop's actions", b.Actions(zanjir.ActionQuery{Scope: "api.read", Decision: "allow"})[0].Actor, "search-proxy")
}

func TestResumingChangesTheKeyAndNeverDropsIt(t *testing.T) {
	b := newBound(t, alone)
	next := identitytest.NewKey()
	b.open("job", b.key.KeyID)
	kept := b.open("job", "")
	want(t, unproven, errOf(b.Owner.As(kept.Token).Self(t.Context())))
	want(t, "ok", errOf(b.proving(b.key, kept.Token).Self(t.Context())))
	changed := b.open("job", next.KeyID)
	want(t, unproven, errOf(b.proving(b.key, changed.Token).Self(t.Context())))
	want(t, "ok", errOf(b.proving(next, changed.Token).Self(t.Context())))
}

func TestAnUnboundGrantIsLeftAlone(t *testing.T) {
	b := newBound(t, alone)
	token, url := b.open("", "").Token, b.URL+"/s/api/x"
	want(t, "ok", b.direct("GET", url, "Zanjir-Token", token, "Authorization", "DPoP its-own", "DPoP", "for-the-upstream"))
	equal(t, "what went upstream", b.last.Load().Get("Authorization")+" "+b.last.Load().Get("DPoP"), "DPoP its-own for-the-upstream")
	want(t, unproven, b.get(url, token, b.key.Proof("GET", url, token)), "not bound")
}
