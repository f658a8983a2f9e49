package gateway_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestEchoedCredentialIsMasked(t *testing.T) {
	eachDoor(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		seen := r.Header.Get("Authorization")
		switch r.URL.RawQuery {
		case "header":
			w.Header().Set("Echo", seen)
		case "body":
			_, _ = io.WriteString(w, seen[:12])
			flush(w)
			_, _ = io.WriteString(w, seen[12:])
		case "trailer":
			flush(w)
			w.Header().Set(http.TrailerPrefix+"Echo", seen)
		}
	}}, func(t *testing.T, f *fixture) {
		for _, place := range []string{"header", "body", "trailer"} {
			a := f.passes(f.send("GET", "/x?"+place, ""))
			equal(t, place, a.Header.Get("Echo")+a.text+a.Trailer.Get("Echo"), "Bearer "+stars)
			equal(t, place+" masked", f.outcome(a.Response).Masked, true)
		}
		equal(t, "clean answer masked", f.outcome(f.send("GET", "/x", "").Response).Masked, false)
	})
}

func TestCompressedAnswers(t *testing.T) {
	long := string(must.Get(io.ReadAll(pattern(2 << 20))))
	clean, late := gzipped(long), gzipped(long+apiSecret)
	eachDoor(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		switch r.URL.RawQuery {
		case "clean":
			w.Header().Set("Content-Length", strconv.Itoa(len(clean)))
			_, _ = io.WriteString(w, clean)
		case "slow":
			// It ends while the gateway is passing on the headers.
			w.Header().Set("Trailer", "Echo")
			flush(w)
			time.Sleep(100 * time.Millisecond)
			w.Header().Set("Echo", apiSecret)
		case "early":
			_, _ = io.WriteString(w, gzipped("key "+apiSecret))
		case "late":
			_, _ = io.WriteString(w, late)
		case "unreadable":
			w.Header().Set("Content-Encoding", "compress")
			_, _ = io.WriteString(w, apiSecret)
		}
	}}, func(t *testing.T, f *fixture) {
		a := f.passes(f.send("GET", "/x?clean", ""))
		equal(t, "clean", fmt.Sprint(a.text == clean, a.ContentLength, a.Header["Content-Encoding"]), fmt.Sprint(true, len(clean), []string{"gzip"}))
		equal(t, "trailer", f.send("GET", "/x?slow", "").Trailer.Get("Echo"), stars)

		for query, want := range map[string]string{"early": "key " + stars, "late": long + stars} {
			a = f.passes(f.send("GET", "/x?"+query, ""))
			got := must.Get(io.ReadAll(must.Get(gzip.NewReader(strings.NewReader(a.text)))))
			equal(t, query, string(got) == want, true)
			equal(t, "masked", f.outcome(a.Response).Masked, true)
		}

		a = f.send("GET", "/x?unreadable", "")
		f.refused(a, 502, "upstream_failed")
		equal(t, "names the encoding", strings.Contains(a.text, `\"compress\"`), true)
	})
}

func TestCredentialKinds(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, credential string
		// put returns the target and headers of a request with value in the credential's place.
		put  func(value string) (string, []string)
		want string
	}{
		{"bearer", `{bearer: "secret:api-key"}`,
			func(v string) (string, []string) { return "/x?a=1", []string{"Authorization", "Bearer " + v} },
			"a=1 [Bearer " + apiSecret + "] []"},
		{"basic", `{basic: {user: git, password: "secret:api-key"}}`,
			func(v string) (string, []string) { return "/x?a=1", []string{"Authorization", basic("any", v)} },
			"a=1 [" + basic("git", apiSecret) + "] []"},
		{"header", `{header: {name: X-Api-Key, value: "secret:api-key"}}`,
			func(v string) (string, []string) { return "/x?a=1", []string{"X-Api-Key", v, "Authorization", "own"} },
			"a=1 [] [" + apiSecret + "]"},
		{"query", `{query: {name: key, value: "secret:api-key"}}`,
			func(v string) (string, []string) { return "/x?key=" + v + "&a=1", []string{"Authorization", "own"} },
			"a=1&key=" + apiSecret + " [] []"},
	} {
		describe := func(r *http.Request) string {
			return fmt.Sprintf("%s %v %v", r.URL.RawQuery, r.Header["Authorization"], r.Header["X-Api-Key"])
		}
		t.Run(c.name, func(t *testing.T) {
			eachDoor(t, setup{credential: c.credential, handler: func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.WriteString(w, describe(r))
			}}, func(t *testing.T, f *fixture) {
				check := func(value string) {
					target, headers := c.put(value)
					a := f.passes(f.send("GET", target, "", headers...))
					equal(t, "upstream", describe(f.last()), c.want)
					equal(t, "echo", a.text, strings.NewReplacer(apiSecret, stars, basic("git", apiSecret)[6:], strings.Repeat("*", 32)).Replace(c.want))
					equal(t, "recorded credential", f.action(a.Response).Credential, "api-key")
				}
				check("the-agents-own")
				if f.door == baseURL {
					f.client = f.clientOf("")
				}
				check(f.root.Token)
			}, proxy2, baseURL)
		})
	}
}

func TestOwnAuthorizationPassesToTheWeb(t *testing.T) {
	eachDoor(t, setup{network: allowLoopback}, func(t *testing.T, f *fixture) {
		f.as("web.read:host=" + f.mockHost())
		a := f.passes(f.send("GET", f.mock.URL+"/v1/x", "", "Authorization", "Bearer own"))
		equal(t, "upstream", fmt.Sprint(f.last().Header["Authorization"]), "[Bearer own]")
		equal(t, "recorded credential", f.action(a.Response).Credential, "own")
		f.denied(f.send("GET", f.mock.URL, "", "Authorization", "Bearer "+f.root.Token), 403, "token_leak")
	}, proxy1, proxy2, proxyHTTP)
}

func TestTokensDoNotGoUpstream(t *testing.T) {
	eachDoor(t, setup{}, func(_ *testing.T, f *fixture) {
		var answers strings.Builder
		values := []string{f.root.Token, f.Open("api.read").Token, f.Owner.Credential}
		for _, v := range values {
			for _, c := range [][]string{
				{"/" + v}, {"/x?t=" + v}, {"/x?t=%7a" + v[1:]}, {"/" + strings.Replace(v, "_", "%5F", 1)}, {events + "?notify=" + v},
				{"/x", "Cookie", "a=1; t=" + v}, {"/x", "X-Auth", basic("u", v)}, {"/x", v, "1"},
			} {
				a := f.send("POST", c[0], "", c[1:]...)
				f.denied(a, 403, "token_leak")
				answers.WriteString(a.text)
			}
		}
		r := f.request("PUT", "/x", io.MultiReader(strings.NewReader("body")), "Content-Type", "text/plain")
		r.Trailer = http.Header{"Note": {f.root.Token}}
		f.refused(f.read(f.begin(r)), 403, "token_leak")

		for _, v := range values {
			// The random part alone, however the rest was spelled.
			f.nowhere(v[len(v)-32:], answers.String())
		}
	})
}

// nowhere checks that no record, file, log or answer holds text.
func (f *fixture) nowhere(text, answers string) {
	f.t.Helper()
	places := map[string]string{
		"the log": f.Log(), "an answer": answers,
		"the actions": string(must.Get(json.Marshal(f.Actions(zanjir.ActionQuery{})))),
		"the trace":   string(must.Get(json.Marshal(must.Get(f.Owner.Trace(f.t.Context(), zanjir.TraceQuery{Subject: f.root.TaskID, Reach: true}))))),
	}
	for _, file := range must.Get(filepath.Glob(filepath.Join(string(f.Home), "*"))) {
		if content, err := os.ReadFile(file); err == nil && file != f.Home.OwnerKey() {
			places[file] = string(content)
		}
	}
	for place, content := range places {
		if strings.Contains(strings.ToLower(content), text) {
			f.t.Errorf("%s holds %s", place, text)
		}
	}
}

func TestPlantedSecretsAreKeptNowhere(t *testing.T) {
	const planted = "planted-7c1e55b0"
	eachDoor(t, setup{credential: `{query: {name: key, value: "secret:api-key"}}`, handler: func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case "DELETE":
			panic(http.ErrAbortHandler)
		case "PATCH":
			// The client library quotes a malformed answer in its error.
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, r.URL.Query().Get("key")+"\r\n\r\n")
				_ = conn.Close()
			}
		}
	}}, func(_ *testing.T, f *fixture) {
		var answers strings.Builder
		for range 2 {
			for _, method := range []string{"POST", "DELETE", "PATCH"} {
				for _, body := range []string{`{"room":"blue","password":"` + planted + `"}`, `{"room":` + planted} {
					for _, query := range []string{"?sig=" + planted, "?_method=" + planted} {
						answers.WriteString(f.send(method, events+query, body, "Content-Type", jsonType, "Authorization", "Bearer "+planted, "Cookie", planted).text)
					}
				}
			}
			f.as("api.invite:room=red")
		}
		f.nowhere(planted, answers.String())
		f.nowhere(apiSecret, answers.String())
	})
}
