package config

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

func TestDefaults(t *testing.T) {
	missing, err := Load(filepath.Join(t.TempDir(), "none"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []*Config{missing, load(t, ""), load(t, "# nothing\n"), load(t, "---\nservices:\nprofiles: {}\n")} {
		if c.Limits != task.DefaultLimits || c.BodyLimit != 16<<20 || c.ApprovalWait != 50*time.Second || c.Version != missing.Version ||
			!slices.Equal(c.ScopeNames(), []string{catalog.WebRead, catalog.WebTunnel, catalog.WebWrite}) {
			t.Errorf("%+v", c)
		}
	}
}

func TestSettings(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	roots := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	dir := home(t, map[string]string{
		"zanjir.yaml": `
network: {allow_private: [10.1.2.3/8, "::1"], ca_file: roots.pem, proxy: "http://proxy.example:3128"}
limits: {depth: 010, grants: 1_000, steps: 7, task_life: 2d, body: 1024}
approval_wait: 0s
profiles:
  reader: &reader {allow: b.read, budget: ["*=5"], ttl: 15m}
  brief: {<<: *reader, ttl: 1m, full_authority: a wrapper}
`,
		"roots.pem":          "\ufeff" + roots,
		"services/b.yml":     `services: {b: {url: "HTTPS://B.example:443/v1/", attribution: none, credential: {basic: {user: git, password: "file:key"}}, routes: [{match: "get /{x}", scope: b.read, fields: {a: query.a}}]}}`,
		"services/.#b.yaml":  "{",
		"services/notes.txt": "{",
	})
	c, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	b, _ := c.Service("b")
	brief, _ := c.Profile("brief")
	_, files := b.Credential.Sources()
	_, unknown := c.Profile("raeder")
	for _, row := range [][2]any{
		{c.Network.AllowPrivate, "[10.0.0.0/8 ::1/128]"}, {string(c.Network.Roots), roots}, {c.Network.Proxy, "http://proxy.example:3128"},
		{c.Limits, "{10 1000 7 48h0m0s}"}, {c.BodyLimit, 1024}, {c.ApprovalWait, "0s"},
		{brief, "{[b.read] [] [*=5] 1m0s a wrapper [] map[] {false [] [] [] []}}"}, {unknown, `there is no profile "raeder"; the nearest is reader`}, {refusal.CodeOf(unknown), "invalid_request"},
		{b.URL, "https://b.example/v1"}, {b.Upstream, b.URL}, {b.Target, "b.example"}, {b.Attribution, "none"}, {files, []string{filepath.Join(dir, "key")}},
		{c.Scopes()[0], "{b.read b [a x] [GET /{x}] read false}"}, {len(c.Services()), 1},
	} {
		if got, want := fmt.Sprint(row[0]), fmt.Sprint(row[1]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheVersionFollowsTheMeaning(t *testing.T) {
	want := load(t, sample).Version
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{
		"CRLF": windows, "BOM": "\ufeff" + windows, "UTF-16": utf16, "Latin-1 comment": "# caf\xe9\n" + sample, "CR": strings.ReplaceAll(sample, "\n", "\r"),
		"no-break spaces": strings.ReplaceAll(sample, " ", "\u00a0"),
		"quotes":          strings.ReplaceAll(sample, `"`, "'"), "documents": strings.Replace(sample, "profiles:", "---\nprofiles:", 1), "comments": strings.ReplaceAll(sample, "\n", " # note\n"),
	} {
		if got := load(t, text).Version; got != want {
			t.Errorf("%s: the version is %s, want %s", name, got, want)
		}
	}
	if changed := load(t, strings.Replace(sample, "files.me", "files.self", 1)).Version; changed == want || len(want) != 12 {
		t.Errorf("the versions are %s and %s", want, changed)
	}
}

func TestErrorsNameThePlaceAndNoSecret(t *testing.T) {
	const secret = "ghp_S3cr3t"
	service := func(line string) string { return "services:\n  s:\n    url: https://s.example\n    " + line + "\n" }
	route := func(match string) string { return service(`routes: [{scope: s.x, match: "` + match + `"}]`) }
	for _, row := range [][3]string{
		{"servics: {}", "1:1", "unknown key servics; the nearest is services"},
		{"- a", "1:1", "expected keys"},
		{"services:\n\ts: {}", "2:1", "indent with spaces"},
		{"limits: {}\nlimits: {}", "2:1", "already defined"},
		{"limits: {depth: 0}", "1:17", "whole number"},
		{"limits: {body: lots}", "1:16", "such as 16MiB"},
		{"witnesses: [{url: witness.example, key: k}]", "1:19", "/add-checkpoint"},
		{"witnesses: [{url: 'https://w', key: " + secret + "}]", "1:37", "NAME+HASH+KEY"},
		{"approval_wait: 30", "1:16", "with its unit"},
		{"network: {allow_private: [lan]}", "1:27", "CIDR"},
		{"network: {ca_file: " + secret + "}", "1:20", "cannot be read"},
		{"network: {ca_file: zanjir.yaml}", "1:20", "no certificate"},
		{"network: {proxy: 'u:" + secret + "@proxy'}", "1:18", "proxy's URL"},
		{"profiles: {p: {allow: [web.read, web.raed]}}", "1:34", "the nearest is web.read"},
		{"profiles: {p: {budget: [*=5]}}", "1:25", "put quotes"},
		{"profiles: {p: {budget: [web.read]}}", "1:25", "SCOPE=N"},
		{"profiles: {p: {full_authority: false}}", "1:32", "takes the reason"},
		{"profiles: {p: {full_authority: caf\xe9}}", "1:32", "save the file as UTF-8"},
		{"services: {s: }", "1:1?", "url is missing"},
		{"services: {web: {url: 'https://a'}}", "1:12", "built-in"},
		{"services: {a.b: {url: 'https://a'}}", "1:12", "service's name"},
		{"services: {s: {url: a.example}}", "1:21", "begins with https://"},
		{"services: {s: {url: 'https://u:" + secret + "@a'}}", "1:21", "no user or password"},
		{"services: {s: {url: 'https://a?key=" + secret + "'}}", "1:21", "no query"},
		{"services: {s: {url: 'https://a/../b'}}", "1:21", ".. segment"},
		{"services: {s: {url: 'https://a/v'}, t: {url: 'https://A:443/V/'}}", "1:46", "has this url too"},
		{service("attribution: hidden"), "4:18", "opaque or none"},
		{service("placeholder_env: [A=" + secret + "]"), "4:23", "environment variable"},
		{service("credential: " + secret), "4:17", "expected keys"},
		{service("credential: {" + secret + "}"), "4:18", "unknown key;"},
		{service("credential: {bearer: " + secret + "}"), "4:26", "zanjir secret set"},
		{service("credential: {bearer: *" + secret + "}"), "4:26", "put quotes"},
		{service("credential:\n      bearer: |" + secret), "5:1?", "put quotes"},
		{service("credential: {bearer: 'env:A=" + secret + "'}"), "4:26", "name alone"},
		{service("credential: {bearer: {env: A}}"), "4:26", `"env:NAME"`},
		{service("credential: {basic: {user: 'env:U', password: " + secret + "}}"), "4:25", "zanjir secret set"},
		{service("credential: {header: {name: Host, value: 'env:A'}}"), "4:26", "cannot carry"},
		{service("credential: {query: {value: 'env:A'}}"), "4:25", "name is missing"},
		{service("credential: {bearer: 'env:A', basic: {}}"), "4:17", "one of"},
		{service("routes: [{match: POST /, scope: s.x, uploads: true}]"), "4:51", "goes with model_request"},
		{service("routes: [{match: POST /, scope: s.x, uploads: true, model_api: chat}]"), "4:51", "not with model_api"},
		{service("routes: [{match: GET /, scope: t.x}]"), "4:36", "such as s.read"},
		{service("routes: [{match: GET /, scope: s.x, fields: {a: cookie.a}}]"), "4:53", "query.NAME or body.NAME"},
		{service("routes: [{match: GET /, scope: s.x, fields: {a: 'body.a[0]'}}]"), "4:53", "every item"},
		{service("routes: [{match: 'GET /{a}', scope: s.x, fields: {a: query.a}}]"), "4:55", "a field already"},
		{service("routes: [{match: GET /{a}, scope: s.x}]"), "4:??", "put quotes"},
		{service("routes:\n    - {match: 'GET /{a}', scope: s.x}\n    - {match: 'GET /{b}', scope: s.y}"), "6:15", "cannot be told apart from GET /{a} at "},
		{route("/a"), "4:34", "one method"},
		{route("CONNECT /"), "4:34", "no CONNECT"},
		{route("GET a"), "4:34", "begins with /"},
		{route("GET /a?b=c"), "4:34", "query.NAME"},
		{route("GET /a/*"), "4:34", "{name...}"},
		{route("GET /a/:id"), "4:34", "{name}"},
		{route("GET /a//b"), "4:34", "empty segment"},
		{route("GET /{a"), "4:34", "not paired"},
		{route("GET /{a}{b}"), "4:34", "touch"},
		{route("GET /{a}/{a}"), "4:34", "twice"},
		{route("GET /{a...}.b"), "4:34", "whole segments"},
		{route("GET /{a...}/b/{c...}"), "4:34", "only one parameter"},
	} {
		dir := home(t, map[string]string{"zanjir.yaml": row[0]})
		place := regexp.MustCompile("^" + regexp.QuoteMeta(filepath.Join(dir, "zanjir.yaml")) + ":" + strings.ReplaceAll(row[1], "?", `\d`) + ": ")
		if _, err := Load(dir); err == nil || !place.MatchString(err.Error()) || !strings.Contains(err.Error(), row[2]) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s\n got %v\nwant %s: %s", row[0], err, row[1], row[2])
		}
	}
}

func TestAServiceIsDefinedOnce(t *testing.T) {
	const text = "services:\n  s: {url: 'https://s.example'}"
	dir := home(t, map[string]string{"zanjir.yaml": text, "services/s.yaml": text})
	want := filepath.Join(dir, "services", "s.yaml") + ":2:3: this is already defined at " + filepath.Join(dir, "zanjir.yaml") + ":2:3"
	if _, err := Load(dir); err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```yaml(.*?)```").FindAllSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("the page has no example")
	}
	for _, example := range examples {
		load(t, string(example[1]))
	}
}
