package gateway_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// A wire is a connection to the gateway on which a test writes its own bytes.
type wire struct {
	net.Conn
	f      *fixture
	reader *bufio.Reader
}

func (f *fixture) wireOn(conn net.Conn) *wire {
	f.t.Cleanup(func() { _ = conn.Close() })
	must.Get(0, conn.SetDeadline(time.Now().Add(forever)))
	return &wire{conn, f, bufio.NewReader(conn)}
}

func (f *fixture) dial() *wire {
	return f.wireOn(must.Get(net.Dial("tcp", strings.TrimPrefix(f.URL, "http://"))))
}

func (w *wire) Read(p []byte) (int, error) { return w.reader.Read(p) }

// say writes text with the line ends of HTTP.
func (w *wire) say(format string, args ...any) *wire {
	must.Get(io.WriteString(w, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\r\n")))
	return w
}

func (w *wire) response(method string) *http.Response {
	w.f.t.Helper()
	resp, err := http.ReadResponse(w.reader, &http.Request{Method: method})
	if err != nil {
		w.f.t.Fatal(err)
	}
	return resp
}

func (w *wire) answer() answer {
	w.f.t.Helper()
	return w.f.read(w.response("GET"))
}

// connect opens a tunnel.
func (f *fixture) connect(address, token string) *wire {
	f.t.Helper()
	w := f.dial().say("CONNECT %s HTTP/1.1\nHost: %[1]s\nProxy-Authorization: %s\n\n", address, basic("zanjir", token))
	equal(f.t, "CONNECT", w.response("CONNECT").StatusCode, 200)
	return w
}

// secure speaks TLS in a tunnel, and trusts only the gateway.
func (w *wire) secure(name string) *wire {
	conn := tls.Client(w, &tls.Config{ServerName: name, RootCAs: w.f.transport("").TLSClientConfig.RootCAs})
	must.Get(0, conn.Handshake())
	return w.f.wireOn(conn)
}

// raw returns a wire through an HTTP/1.1 door, and how a request to the service begins on it.
func (f *fixture) raw() (*wire, func(method, path string) string) {
	w, prefix, login := f.dial(), "/s/api", "Zanjir-Token: "+f.root.Token+"\n"
	switch f.door {
	case proxy1:
		w, prefix, login = f.connect(serviceHost+":443", f.root.Token).secure(serviceHost), "/v1", ""
	case proxyHTTP:
		prefix = f.url("")
	}
	return w, func(method, path string) string {
		return method + " " + prefix + path + " HTTP/1.1\nHost: " + serviceHost + "\n" + login
	}
}

// ends checks that the other side ends a stream before the test's patience does.
func ends(t *testing.T, what string, r io.Reader) error {
	t.Helper()
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, r)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(forever / 2):
		t.Fatalf("%s is still open", what)
		return nil
	}
}
