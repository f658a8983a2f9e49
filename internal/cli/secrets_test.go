package cli

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// Every secret here holds the word planted.
func TestPlantedSecretsAreInNoExportOrLog(t *testing.T) {
	w := start(t)
	var mu sync.Mutex
	var upstream, traces strings.Builder
	mock := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body := must.Get(io.ReadAll(r.Body))
		if r.URL.Path == "/v1/traces" {
			traces.Write(body)
			return
		}
		fmt.Fprintln(&upstream, r.RequestURI, r.Header.Get("Cookie"), string(body))
		rw.Header().Set("Set-Cookie", "session=planted-cookie")
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `{"minted":"planted-in-answer","echo":%q}`, r.FormValue("key"))
	}))
	defer mock.Close()
	w.write(t, "home/services/shop.yaml", fmt.Sprintf(`services:
  shop:
    url: https://shop.test
    upstream: %s
    credential: {query: {name: key, value: "secret:shop"}}
    mask: [minted]
    routes: [{match: "POST /{item}", scope: shop.write, fields: {note: body.note, ref: query.ref}}]
  tools: {mcp: {url: "%[1]s/mcp"}, tools: {look: {scope: tools.read, fields: {note: args.note}}}}`, mock.URL))
	const stored = "planted-stored-key"
	shaped := "ghp_" + strings.Repeat("planted", 6)
	set := w.command(t, "secret", "set", "shop")
	set.Stdin = strings.NewReader(stored)
	succeed(t, set)

	seen := map[string]string{}
	var task string
	for _, allow := range []string{"shop.write:item=other", "shop.write"} {
		g := decode[zanjir.Issued](t, w.zanjir(t, "run", "--allow", allow, "--allow", "tools.read", "--json"))
		task = g.TaskID
		server := strings.Fields(w.zanjir(t, "status"))[1]
		for _, secret := range []string{stored, shaped} {
			for path, body := range map[string]string{
				"/s/shop/" + secret + "?sig=planted-in-query&ref=" + secret: `{"password":"planted-in-body","note":"` + secret + `"}`,
				"/s/shop/no/route/" + secret:                                `{"note":planted-in-broken-body`,
				"/mcp/tools":                                                `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look","arguments":{"note":"` + secret + `"}}}`,
			} {
				r := must.Get(http.NewRequest("POST", server+path, strings.NewReader(body)))
				r.Header = http.Header{
					"Zanjir-Token": {g.Token}, "Cookie": {"a=planted-cookie"}, "Content-Type": {"application/json"},
					"Zanjir-Step": {"use " + secret},
				}
				resp := must.Get(http.DefaultClient.Do(r))
				if answer := must.Get(io.ReadAll(resp.Body)); path != "/mcp/tools" {
					seen["the agent"] += fmt.Sprint(resp.Header, string(answer))
				}
				must.Do(t, resp.Body.Close())
			}
		}
	}
	for _, args := range []string{
		"log --json", "events", "events --format ocsf", "evidence -o - " + task, "evidence -o - " + task + " --target shop.test",
		"trace " + task + " --json", "why shop.test --json", "suggest " + task,
	} {
		seen[args] = w.says(t, true, args, "shop")
	}
	w.zanjir(t, "close", task)
	w.zanjir(t, "events", "--otlp", mock.URL)
	w.zanjir(t, "stop")
	seen["the collector"] = traces.String()
	holds(t, traces.String(), "shop")
	holds(t, upstream.String(), stored, shaped, "planted-in-query", "planted-cookie", "planted-in-body")
	must.Do(t, filepath.WalkDir(filepath.Join(w.dir, "home"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			seen[path] = string(must.Get(os.ReadFile(path)))
		}
		return err
	}))
	for place, text := range seen {
		if i := strings.Index(text, "planted"); i >= 0 {
			t.Errorf("%s has %q", place, text[max(0, i-80):min(len(text), i+40)])
		}
	}
}
