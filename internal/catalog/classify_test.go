package catalog_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/task/permission"
)

var sample = func() string {
	text, err := os.ReadFile("../config/testdata/sample.yaml")
	if err != nil {
		panic(err)
	}
	return string(text)
}()

func home(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func load(t testing.TB, text string) *config.Config {
	t.Helper()
	c, err := config.Load(home(t, map[string]string{"zanjir.yaml": text}))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// request builds "METHOD URL" as a door does, with the path's bytes as they are.
func request(line, body string, headers ...string) *http.Request {
	method, address, _ := strings.Cut(line, " ")
	u := &url.URL{Host: address}
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		rest, u.RawQuery, _ = strings.Cut(rest, "?")
		u.Scheme, u.Host = scheme, rest
		if i := strings.Index(rest, "/"); i >= 0 {
			u.Host, u.RawPath = rest[:i], rest[i:]
		}
	}
	r := &http.Request{Method: method, URL: u, Header: http.Header{}, Body: http.NoBody}
	if body != "" {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

// verdict is a refusal's code, or the scope and fields, with - for an absent value.
func verdict(call catalog.Call) string {
	if call.Unrouted != nil && call.Refusal == nil {
		return string(call.Unrouted.Code)
	}
	if call.Refusal != nil {
		return string(call.Refusal.Code)
	}
	text := call.Scope
	for _, f := range call.Fields {
		var values []string
		for _, v := range f.Values {
			if v.Absent {
				v.Text = "-"
			}
			values = append(values, v.Text)
		}
		if values != nil {
			text += " " + f.Name + "=" + strings.Join(values, "|")
		}
	}
	if call.UnreadWhy != nil {
		text += fmt.Sprintf(" unread%v:%s", call.Unread, call.UnreadWhy.Code)
	}
	return text
}

const (
	gov   = "https://external.example.gov"
	site  = "https://files.example.com"
	npm   = "https://registry.example.com"
	twice = "ambiguous_request"
)

func checkVerdicts(t *testing.T, rows map[string]string) {
	t.Helper()
	c := load(t, sample)
	for line, want := range rows {
		if got := verdict(c.Classify(request(line, ""))); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestRoutes(t *testing.T) {
	checkVerdicts(t, map[string]string{
		"GET " + gov + "/v1/calendars/team/events":       "calendar.read calendar=team",
		"HEAD " + gov + "/v1/calendars/team/events":      "calendar.read calendar=team",
		"GET " + gov + "/v1/calendars/a%40b%2541/events": "calendar.read calendar=a@b%41",
		"PUT " + gov + "/v1/calendars/team/events":       "no_route",
		"GET " + gov + "/v1/calendars//events":           "no_route",
		"GET " + gov + "/v1/calendars/team/events/":      "no_route",
		"GET " + gov + "/v1":                             "no_route",
		"GET " + gov + "/v1/vault":                       "vault.read",
		"GET " + gov + "/v1/vault/":                      "vault.read",
		"PATCH " + gov + "/v1/any":                       "calendar.any",
		"TRACE " + gov + "/v1/any":                       "no_route",
		"TRACE " + site + "/x":                           "files.other path=x",
		"GET " + site:                                    "files.other path=",
		"GET " + site + "/docs":                          "files.docs path=",
		"GET " + site + "/docs/a/b.txt":                  "files.docs path=a/b.txt",
		"GET " + site + "/docs/..a/b../.c":               "files.docs path=..a/b../.c",
		"GET " + site + "/caf%C3%A9":                     "files.admin",
		"GET " + site + "/admin/keys/":                   "files.admin",
		"GET " + site + "/users/me":                      "files.me",
		"GET " + site + "/users/Ana":                     "files.user id=Ana",
		"HEAD " + site + "/users/ana":                    "files.exists id=ana",
		"DELETE " + site + "/users/me":                   "files.delete path=users/me",
		"POST " + site + "/ops/7":                        "files.op op=7",
		"POST " + site + "/ops/7:cancel":                 "files.cancel op=7",
		"GET " + site + "/compare/v1.0...main":           "files.compare base=v1.0 head=main",
		"GET " + site + "/compare/...main":               "files.other path=compare/...main",
		"GET " + npm + "/@acme%2fwidget":                 "npm.view package=@acme/widget",
		"GET " + npm + "/projects/team%2Fapp":            "npm.project project=team/app",
	})
}

func TestWeb(t *testing.T) {
	checkVerdicts(t, map[string]string{
		"GET https://Example.COM.:443":           "web.read host=example.com path=/",
		"OPTIONS http://example.com:8080/a%20b":  "web.read host=example.com:8080 path=/a b",
		"POST https://example.com/":              "web.write host=example.com path=/",
		"get https://example.com/":               "web.write host=example.com path=/",
		"GET https://example.com/docs%2fx":       "web.read host=example.com path=/docs%2Fx",
		"GET https://example.com/docs%252Fx":     "web.read host=example.com path=/docs%252Fx",
		"GET https://example.com/a//b;c?x=1;y=2": "web.read host=example.com path=/a//b;c",
		"GET " + gov + "/v10/calendars":          "web.read host=external.example.gov path=/v10/calendars",
		"GET " + gov + ":8443/v1/any":            "web.read host=external.example.gov:8443 path=/v1/any",
		"GET http://127.0.0.1:9001/api/any":      "web.read host=127.0.0.1:9001 path=/api/any",
		"GET ftp://example.com/":                 "invalid_request",
		"GET https://example.com/100%":           "invalid_request",
		"CONNECT Example.com:443":                "web.tunnel host=example.com",
		"CONNECT example.com:22":                 "web.tunnel host=example.com:22",
		"CONNECT 0x7f.1:22":                      twice,
		"CONNECT EXTERNAL.example.gov.:443":      "no_route",
		"CONNECT external.example.gov:80":        "no_route",
		"CONNECT [::ffff:127.0.0.1]:9001":        "no_route",
	})
	c := load(t, sample)
	for protocol, want := range map[string]string{"websocket": catalog.WebWrite, "WebSocket": catalog.WebWrite, "h2c, websocket": catalog.WebWrite, "h2c": catalog.WebRead} {
		if got := c.Classify(request("GET https://example.com/", "", "Upgrade: "+protocol)).Scope; got != want {
			t.Errorf("Upgrade: %s has the scope %s, want %s", protocol, got, want)
		}
	}
	if got := c.Classify(request("CONNECT Example.com:443", "")).Upstream.Host; got != "example.com:443" {
		t.Errorf("a tunnel goes to %s", got)
	}
	for target, want := range map[string]bool{"external.example.gov": true, "127.0.0.1:9001": true, "127.0.0.1:9002": false, "example.gov": false} {
		if c.ServesHost(target) != want {
			t.Errorf("ServesHost(%s) is not %v", target, want)
		}
	}
}

func TestDotSegmentsAreAmbiguous(t *testing.T) {
	rows := map[string]string{}
	for _, host := range []string{site, "https://example.com"} {
		for _, path := range []string{
			"../admin", "./x", "..", "%2e%2e/admin", ".%2E/admin", "%2e%2e%2fadmin", "x%2F..%2F..%2Fadmin", "%252e%252e/admin", `..\admin`, `x\..\..\admin`,
			"..%5cadmin", "..;/admin", "..;a=b/admin", "..%3b/admin", "..%20/admin", "..%00/admin", "%c0%ae%c0%ae/admin", "x#/y", "x%ff",
		} {
			rows["GET "+host+"/docs/"+path] = twice
		}
	}
	checkVerdicts(t, rows)
}

func TestNoSpellingFallsToALaxerRoute(t *testing.T) {
	rows := map[string]string{
		"POST " + site + "/ops/7%3Acancel":        twice,
		"POST " + site + "/ops/7:CANCEL":          twice,
		"delete " + site + "/x":                   twice,
		"GET " + npm + "/projects/team%2Fsecrets": twice,
	}
	for _, path := range []string{
		"/Admin/users", "//admin/users", "/admin//users", "/admin/users/", "/admin/keys", "/admin;x/users", "/admin/users;x", "/admin%2fusers", `/admin\users`,
		"/%61dmin/users", "/%2561dmin/users", "/admin/users%20", "/admin/users.", "/admin/u%C5%BFers", "/users/ME", "/users/%6de", "/users/ana/", "/DOCS/a%2Fb",
	} {
		rows["GET "+site+path] = twice
	}
	checkVerdicts(t, rows)
}

func TestNoSpellingFallsOutOfAService(t *testing.T) {
	rows := map[string]string{}
	for _, address := range []string{
		gov + "/V1/any", gov + "//v1/any", gov + "/v1;x/any", gov + "/v1%2fany", gov + `/v1\any`, gov + "/%25761/any", gov + "/x/../v1/any", gov + "/v1/Vault", gov + "/v1//vault",
		"http://external.example.gov/v1/any", "http://external.example.gov:443/v1/any", gov + ":80/v1/any",
	} {
		rows["GET "+address] = twice
	}
	for _, address := range []string{gov + ":443/v1/any", gov + ":0443/v1/any", gov + ":/v1/any", gov + "./v1/any", "HTTPS://EXTERNAL.example.gov/v1/any", "https://ｅxternal。example.gov/v1/any", gov + "/%761/any"} {
		rows["GET "+address] = "calendar.any"
	}
	checkVerdicts(t, rows)
}

func TestARefusedCallIsStillDescribed(t *testing.T) {
	call := load(t, sample).Classify(request("GET "+gov+"/v1/calendars/team/events?_method=DELETE", ""))
	if call.Refusal == nil || call.Upstream != nil || call.Service.Name != "calendar" || call.Scope != "calendar.read" ||
		call.Target != "external.example.gov" || call.Path != "/v1/calendars/team/events" || len(call.Fields) != 1 {
		t.Errorf("%+v", call)
	}
}

func TestTheUpstreamGetsTheBytesThatWereSent(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }))
	defer upstream.Close()
	c := load(t, fmt.Sprintf(`services: {s: {url: "https://s.example/v1/", upstream: "%s/a%%2Fb", routes: [{match: "GET /{p...}", scope: s.read}]}}`, upstream.URL))
	for _, rest := range []string{"/@acme%2fwidget", "/projects/team%2Fapp", "/a|b%2f^{}\"", "/é%c3%a9", "/a//b/", "/%41?b=%zz;c&a=+", ""} {
		for address, want := range map[string]string{"https://s.example/v1" + rest: "/a%2Fb" + rest, upstream.URL + "/x" + rest: "/x" + rest} {
			call := c.Classify(request("GET "+address, ""))
			if call.Refusal != nil {
				t.Fatalf("%s: %v", address, call.Refusal)
			}
			response, err := upstream.Client().Transport.RoundTrip(&http.Request{URL: call.Upstream, Header: http.Header{}})
			if err != nil {
				t.Fatal(err)
			}
			got, _ := io.ReadAll(response.Body)
			response.Body.Close()
			if string(got) != want {
				t.Errorf("%s arrived as %s, want %s", address, got, want)
			}
		}
	}
}

func TestTarget(t *testing.T) {
	for hostport, want := range map[string]string{
		"Example.COM.": "example.com", "example.com:443": "example.com", "example.com:80": "example.com:80", "bücher.example": "xn--bcher-kva.example",
		"A_b.example": "a_b.example", "R3---x.example": "r3---x.example", "192.0.2.1.:8": "192.0.2.1:8", "[2001:DB8:0::1]:443": "[2001:db8::1]", "[::ffff:c000:201]": "192.0.2.1", "1password.com": "1password.com",
		"0x7f.1": twice, "2130706433": twice, "127.1": twice, "0177.0.0.1": twice, "0X7F000001": twice, "１２７.1": twice, "1.2.3.256": twice,
		"": "invalid_request", ".": "invalid_request", "a..b": "invalid_request", "a.b..": "invalid_request", "a:0": "invalid_request", "a:65536": "invalid_request", "a:+1": "invalid_request",
		"u@a": "invalid_request", "a/b": "invalid_request", "a%2eb": "invalid_request", "::1": "invalid_request", "[fe80::1%eth0]": "invalid_request", "[192.0.2.1]": "invalid_request",
	} {
		got, err := catalog.Target("https", hostport)
		if err != nil {
			got = code(err)
		}
		if got != want {
			t.Errorf("catalog.Target(%q) = %s, want %s", hostport, got, want)
		}
	}
}

func TestTypedPermissionsMatchWhatClassifyFinds(t *testing.T) {
	c := load(t, "")
	for _, row := range []struct {
		permission, address string
		want                bool
	}{
		{"host=Bücher.Example.:443", "https://xn--bcher-kva.example/", true},
		{"host=example.com:80", "http://example.com/", true},
		{"host=*.Example.com.", "https://a.example.com/", true},
		{"host=*.bücher.example:443", "https://a.xn--bcher-kva.example/", true},
		{"host=*.example.com", "https://a.example.com:8443/", false},
		{"host=LOCALHOST:*", "http://localhost:8080/", true},
		{"host=[0::1]:8", "http://[::1]:8/", true},
		{"path=/my%20docs/*", "https://a.example/my%20docs/x", true},
		{"path=/my docs/*", "https://a.example/my%20docs/x", true},
		{"path=/100%", "https://a.example/100%25", true},
		{"path=/a%2fb", "https://a.example/a%2Fb", true},
		{"path=/docs/*", "https://a.example/docs%2Fx", false},
		{"path=*.pdf", "https://a.example/a.pdf", true},
	} {
		set, err := permission.Expand([]string{"web.read:" + row.permission}, c)
		call := c.Classify(request("GET "+row.address, ""))
		if err != nil || set.Matches(call.Scope, call.Fields) != row.want {
			t.Errorf("%s as %v on %s: want %v, error %v", row.permission, set, row.address, row.want, err)
		}
	}
	if set, _ := permission.Expand([]string{"web.tunnel:host=a.example:80|b.example:443"}, c); fmt.Sprint(set) != "[web.tunnel:host=a.example:80 web.tunnel:host=b.example]" {
		t.Errorf("the tunnels are %v", set)
	}
	for text, want := range map[string]string{
		"host=https://example.com/docs": "no scheme or path", "host=example.com/*": "no scheme or path", "path=docs/*": "begins with /",
		"host=example.com*": "write host=example.com, or host=example.com:*", "host=api.*": "api.evil.example",
		"host=*example.com": "write host=example.com|*.example.com",
		"host<=5":           "not a number", "host=127.1": "four decimal numbers", "host=*.": "names no host", "host=*a b": "no host could match",
	} {
		if _, err := permission.Expand([]string{"web.read:" + text}, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// Whatever is sent, the body is left whole, and the permission that a denial
// suggests admits the request.
func FuzzClassify(f *testing.F) {
	for _, address := range []string{gov + "/v1/calendars/a%2Fb/events?sendUpdates=all", gov + "/v1/pay", gov + "/v1/bulk", site + "/compare/a...b", "https://example.com/%252F%2f,|*"} {
		f.Add(address, `{"attendees": [{"email": "a\u00e9"}, []], "payee": {"id": 1e3}}`, true)
		f.Add(address, "amount=1&payee[id]=%41", false)
	}
	c := load(f, sample)
	f.Fuzz(func(t *testing.T, address, body string, isJSON bool) {
		if _, err := http.ReadRequest(bufio.NewReader(strings.NewReader("POST " + address + " HTTP/1.1\r\n\r\n"))); err != nil || len(body) > catalog.MaxPeek {
			return
		}
		r := request("POST "+address, body, map[bool]string{true: asJSON, false: asForm}[isJSON])
		call := c.Classify(r)
		if rest, _ := io.ReadAll(r.Body); string(rest) != body {
			t.Fatalf("the body became %q", rest)
		}
		if call.Refusal != nil {
			return
		}
		needed := permission.Needed(call.Scope, call.Fields, func(string) bool { return true })
		if set, err := permission.Expand([]string{needed}, c); err != nil || !set.Matches(call.Scope, call.Fields) {
			t.Fatalf("%s does not admit %s: %v", needed, verdict(call), err)
		}
	})
}

func BenchmarkClassify(b *testing.B) {
	var text strings.Builder
	text.WriteString("services:\n  api:\n    url: https://api.example.com/v1\n    routes:\n")
	for i := range 2000 {
		fmt.Fprintf(&text, "      - {match: \"GET /repos/{owner}/{repo}/kind%d/{id}\", scope: api.s%d}\n", i, i%50)
	}
	c := load(b, text.String())
	for name, line := range map[string]string{"2000-routes": "GET https://api.example.com/v1/repos/acme/api/kind1500/7?page=2", "web": "GET https://example.com/docs/index.html"} {
		b.Run(name, func(b *testing.B) {
			r := request(line, "", "Accept: */*", "User-Agent: curl")
			b.ReportAllocs()
			for b.Loop() {
				if call := c.Classify(r); call.Refusal != nil {
					b.Fatal(call.Refusal)
				}
			}
		})
	}
}
