package gateway_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
	events   = "/calendars/team/events"
)

func gzipped(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	must.Get(io.WriteString(z, text))
	must.Get(0, z.Close())
	return b.String()
}

func TestDotSegments(t *testing.T) {
	eachDoor(t, setup{network: allowLoopback}, func(_ *testing.T, f *fixture) {
		f.as("api.read:path=docs/*", "web.read:host="+f.mockHost()+",path=/docs/*")
		prefixes := []string{"", f.mock.URL}
		if f.door == baseURL {
			prefixes = prefixes[:1]
		}
		for _, prefix := range prefixes {
			f.passes(f.send("GET", prefix+"/docs/a..b", ""))
			for _, path := range []string{"/docs/../admin", "/docs/%2e%2e/admin", "/docs/.%2E/admin", "/docs/..%2fadmin", "/docs/..%5cadmin", "/docs/..;/admin", "/../admin"} {
				f.denied(f.send("GET", prefix+path, ""), 400, "ambiguous_request")
			}
		}
	})
}

func TestTwoReadingsAreRefused(t *testing.T) {
	eachDoor(t, setup{}, func(_ *testing.T, f *fixture) {
		f.as("api.invite:room=blue,notify=none")
		f.passes(f.send("POST", events+"?notify=none", `{"room":"blue"}`, "Content-Type", jsonType))
		f.passes(f.send("POST", events+"?notify=none", "room=blue", "Content-Type", formType))
		for _, c := range [][]string{
			{"", `{"room":"blue","room":"red"}`, jsonType},
			{"", `{"room":"blue","Room":"red"}`, jsonType},
			{"", `{"room":"blue","\u0072oom":"red"}`, jsonType},
			{"&room=red", "room=blue", formType},
			{"", "room=blue&notify=all", formType},
			{"&Notify=all", "room=blue", formType},
			{"&_method=DELETE", "room=blue", formType},
			{"", "room=blue&_method=DELETE", formType},
			{"", `{"room":"blue","_method":"DELETE"}`, jsonType},
			{"", "room=blue", formType, "X-HTTP-Method-Override", "DELETE"},
		} {
			f.denied(f.send("POST", events+"?notify=none"+c[0], c[1], append([]string{"Content-Type"}, c[2:]...)...), 400, "ambiguous_request")
		}
		if f.door != proxy2 {
			// As a hop-by-hop header, the type that the body was read by would not go upstream.
			f.denied(f.send("POST", events+"?notify=none", `{"room":"blue","x":"&room=red&"}`, "Content-Type", jsonType, "Connection", "keep-alive, content-type"), 400, "ambiguous_request")
		}
	})
}

func TestOverrideLateInALongForm(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		heard := make(chan string, 1)
		f.handler = func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			heard <- string(body)
		}
		f.refused(f.send("POST", "/x", "a="+strings.Repeat("a", 2<<20)+"&_method=DELETE", "Content-Type", formType), 400, "ambiguous_request")
		equal(t, "the upstream has the override", strings.Contains(<-heard, "DELETE"), false)
	})
}

func TestNoBodyPassesUntested(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		f.as("api.invite:room=blue")
		post := func(body, mediaType, encoding string) answer {
			if encoding == "" {
				return f.send("POST", events, body, "Content-Type", mediaType)
			}
			return f.send("POST", events, body, "Content-Type", mediaType, "Content-Encoding", encoding)
		}
		blue := `{"room":"blue"}`
		equal(t, "forwarded as it came", f.passes(post(gzipped(blue), jsonType, "gzip")).text, gzipped(blue))
		f.denied(post(gzipped(`{"room":"red"}`), jsonType, "gzip"), 403, "scope_not_granted")
		f.denied(post(gzipped(blue+strings.Repeat(" ", 17<<20)), jsonType, "gzip"), 413, "too_large")
		for _, a := range []answer{post(blue, jsonType, "compress"), post(blue, jsonType, "gzip"), post(blue, "application/xml", ""), post(blue+"}", jsonType, "")} {
			equal(t, a.text, f.action(a.Response).Decision, "deny")
		}
		equal(t, "requests upstream", len(f.seen()), 1)
	})
}

func TestEmptyListGrantsNothing(t *testing.T) {
	eachDoor(t, setup{}, func(_ *testing.T, f *fixture) {
		post := func(path, attendees string) answer {
			return f.send("POST", path, `{"attendees":`+attendees+`}`, "Content-Type", jsonType)
		}
		f.as("api.invite:calendar=team")
		f.passes(post(events, "[]"))
		f.denied(post("/calendars/board/events", "[]"), 403, "scope_not_granted")

		f.as("api.invite:attendee=*@acme.example")
		f.passes(post(events, `[{"email":"a@acme.example"}]`))
		for _, attendees := range []string{"[]", "null", `[{"email":"a@acme.example"},{"email":"b@other.example"}]`} {
			f.denied(post(events, attendees), 403, "scope_not_granted")
		}
	})
}
