package gateway_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestMessagesPassUnchanged(t *testing.T) {
	sent := http.Header{
		"Accept": {"a/b", "c/d"}, "Accept-Encoding": {"identity"}, "Cookie": {"a=1; b=2"}, "Empty": {""}, "Content-Length": {"4"},
		"Forwarded": {"for=x"}, "X-Forwarded-For": {"192.0.2.1"}, "X_under": {"caf\xc3\xa9"}, "User-Agent": {"agent/1"},
	}
	returned := http.Header{"Warning": {"a=1", "b=2"}, "Location": {"https://api.example/v1/there"}, "Content-Length": {"6"}}
	eachDoor(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		body := must.Get(io.ReadAll(r.Body))
		maps.Copy(w.Header(), returned)
		maps.Copy(w.Header(), http.Header{"Date": nil, "Content-Type": nil, "Keep-Alive": {"timeout=5"}, "Zanjir-Error": {"revoked"}, "Zanjir-Action": {"act_forged"}})
		w.WriteHeader(302)
		_, _ = w.Write(append(body, 0, 0xff))
	}}, func(t *testing.T, f *fixture) {
		r := f.request("PATCH", "/x", strings.NewReader("<p>\n"))
		r.Header = sent.Clone()
		maps.Copy(r.Header, http.Header{"Zanjir-Attribution": {"forged"}, "Zanjir_Attribution": {"forged"}, "Zanjir-Other": {"x"}})
		if f.door != proxy2 {
			maps.Copy(r.Header, http.Header{"Connection": {"Hop, Zanjir-Attribution, Authorization"}, "Hop": {"x"}, "Proxy-Connection": {"keep-alive"}})
		}
		a := f.read(f.begin(r))

		got := f.last().Header
		equal(t, "attribution", strings.Contains(got.Get("Zanjir-Attribution"), f.action(a.Response).ID), true)
		equal(t, "credential", got.Get("Authorization"), "Bearer "+apiSecret)
		got.Del("Authorization")
		got.Del("Zanjir-Attribution")
		got.Del("Signature-Input")
		got.Del("Signature")
		equal(t, "request headers", fmt.Sprint(got), fmt.Sprint(sent))
		o := f.outcome(a.Response)
		equal(t, "outcome", *o, zanjir.Outcome{Status: 302, Sent: 4, Received: 6, MS: o.MS, Local: o.Local, Remote: o.Remote})
		equal(t, "both ends are on loopback", strings.Count(o.Local+o.Remote, "127.0.0.1:"), 2)
		a.Header.Del("Zanjir-Action")
		equal(t, "answer", fmt.Sprint(a.StatusCode, a.Header, a.text), fmt.Sprint(302, returned, "<p>\n\x00\xff"))

		f.send("GET", "/x", "body", "User-Agent", "")
		equal(t, "headers added to a bare request", fmt.Sprint(slices.Sorted(maps.Keys(f.last().Header))), "[Authorization Content-Length Signature Signature-Input Zanjir-Attribution]")
	})
}

func TestPathAndQueryKeepTheirBytes(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		for _, target := range []string{"/@acme%2fwidget", "/projects/team%2Fapp", "/%7euser/a%20b+c", "/a|b^{c}", "/caf\xc3\xa9/", "/a//b;v=1",
			"/x?", "/x?b=1;c=2&a=%zz&a=+%20", "/x?q=[a]|b"} {
			r := f.request("GET", "/", nil)
			path, query, forced := strings.Cut(target, "?")
			r.URL.Opaque, r.URL.RawQuery, r.URL.ForceQuery = strings.TrimSuffix(r.URL.Path, "/")+path, query, forced
			if f.door == proxyHTTP {
				r.URL.Opaque = "//" + serviceHost + r.URL.Opaque
			}
			a := f.passes(f.read(f.begin(r)))
			equal(t, "upstream", f.last().RequestURI, "/v1"+target)
			equal(t, "recorded", f.action(a.Response).Path, "/v1"+path)
		}
		f.as("api.invite:calendar=team/app")
		f.passes(f.send("POST", "/calendars/team%2Fapp/events", ""))
		f.denied(f.send("POST", "/calendars/team/app/events", ""), 403, "scope_not_granted")
	})
}

func TestAnswersWithNoBody(t *testing.T) {
	eachDoor(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "compress")
		if r.Method == "HEAD" {
			w.Header().Set("Content-Length", "1234")
		}
		w.WriteHeader(must.Get(strconv.Atoi(path.Base(r.URL.Path))))
	}}, func(t *testing.T, f *fixture) {
		equal(t, "HEAD", f.passes(f.send("HEAD", "/200", "")).ContentLength, 1234)
		equal(t, "204", f.send("GET", "/204", "").StatusCode, 204)
		equal(t, "304", f.send("GET", "/304", "").StatusCode, 304)
	})
}

func TestTrailers(t *testing.T) {
	t.Parallel()
	for _, upstream := range []string{"h1", "h2"} {
		t.Run(upstream, func(t *testing.T) {
			eachDoor(t, setup{upstream: upstream, handler: func(w http.ResponseWriter, r *http.Request) {
				body := must.Get(io.ReadAll(r.Body))
				if w.Header().Set("Trailer", "Checksum, Zanjir-Error"); r.URL.RawQuery == "unannounced" {
					w.Header().Del("Trailer")
					flush(w)
				}
				_, _ = w.Write(body)
				w.Header().Set(http.TrailerPrefix+"Checksum", r.Proto+" "+r.Trailer.Get("Checksum")+r.Trailer.Get("Zanjir-Attribution"))
				w.Header().Set(http.TrailerPrefix+"Zanjir-Error", "revoked")
			}}, func(t *testing.T, f *fixture) {
				for _, query := range []string{"announced", "unannounced"} {
					r := f.request("PUT", "/x?"+query, io.MultiReader(strings.NewReader("body")), "Te", "trailers")
					r.Trailer = http.Header{"Checksum": {"abc"}, "Zanjir-Attribution": {"forged"}}
					a := f.passes(f.read(f.begin(r)))
					equal(t, query, fmt.Sprint(a.text, a.Trailer), "bodymap[Checksum:["+map[string]string{"h1": "HTTP/1.1", "h2": "HTTP/2.0"}[upstream]+" abc]]")
					equal(t, "TE", f.last().Header.Get("Te"), "trailers")
				}
			})
		})
	}
}

func TestEachHTTP2StreamIsChecked(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		dials := f.countDials(f.Open("api.read").Token)
		f.passes(f.send("GET", "/x", ""))
		var all sync.WaitGroup
		for range 10 {
			for method, status := range map[string]int{"GET": 200, "DELETE": 403} {
				all.Go(func() { equal(t, method, f.send(method, "/x", "").StatusCode, status) })
			}
		}
		all.Wait()
		equal(t, "connections, records and requests", fmt.Sprint(dials.Load(), len(f.Actions(zanjir.ActionQuery{})), len(f.seen())), "1 21 11")
	}, proxy2)
}

func TestInformationalAnswers(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		hinted := make(chan struct{})
		f.handler = func(w http.ResponseWriter, r *http.Request) {
			maps.Copy(w.Header(), http.Header{"Link": {"</a?key=" + apiSecret + ">"}, "Zanjir-Error": {"revoked"}})
			w.WriteHeader(103)
			clear(w.Header())
			await(r, hinted)
		}
		r := f.request("GET", "/x", nil)
		a := f.passes(f.read(f.begin(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
				equal(t, "hint", fmt.Sprint(status, h["Link"], h["Zanjir-Error"]), "103 [</a?key="+stars+">] []")
				close(hinted)
				return nil
			},
		})))))
		equal(t, "Link in the final answer", a.Header.Get("Link"), "")
		equal(t, "masked", f.outcome(a.Response).Masked, true)
	})
}

func await(r *http.Request, signal <-chan struct{}) {
	select {
	case <-signal:
	case <-r.Context().Done():
	}
}

// After any switch but to WebSocket, requests could pass unseen.
func TestOtherProtocolsAreNotSwitchedTo(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		closed := make(chan error, 1)
		f.handler = func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "insist" {
				conn, _, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
				_ = conn.SetDeadline(time.Now().Add(forever / 2))
				_, err := io.Copy(io.Discard, conn)
				closed <- err
			}
		}
		offer := []string{"Connection", "Upgrade, HTTP2-Settings", "Upgrade", "h2c", "HTTP2-Settings", "AAMAAABk"}
		f.passes(f.send("GET", "/x", "", offer...))
		equal(t, "offer upstream", f.last().Header.Get("Upgrade")+f.last().Header.Get("HTTP2-Settings"), "")
		f.refused(f.send("GET", "/x?insist", "", offer...), 502, "upstream_failed")
		equal(t, "the upstream's connection is left open", os.IsTimeout(<-closed), false)
	}, proxy1, proxyHTTP, baseURL)
}
