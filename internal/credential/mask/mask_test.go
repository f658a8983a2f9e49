package mask

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

const secret = "sk-live-4f9a1c77e02b"

var (
	masker = credential.NewMasker(secret)
	stars  = strings.Repeat("*", len(secret))
)

func answer(encoding string, body io.Reader) *http.Response {
	resp := &http.Response{StatusCode: 200, Header: http.Header{}, Body: io.NopCloser(body), ContentLength: 7}
	resp.Header.Set("Content-Length", "7")
	if closer, ok := body.(io.ReadCloser); ok {
		resp.Body = closer
	}
	if encoding != "" {
		resp.Header.Set("Content-Encoding", encoding)
	}
	return resp
}

func TestEachPartIsMasked(t *testing.T) {
	for _, place := range []string{"nowhere", "header", "body", "trailer"} {
		text := func(here, value string) string {
			if here == place {
				return "a " + value + " z"
			}
			return "sk-live"
		}
		resp := answer("identity", iotest.OneByteReader(strings.NewReader(text("body", secret))))
		resp.Header["Echo"] = []string{"first", text("header", secret)}
		resp.Trailer = http.Header{"Echo": {text("trailer", secret)}}
		masked := must.Get(Response(resp, masker))
		body := string(must.Get(io.ReadAll(resp.Body)))
		if body != text("body", stars) || resp.Header["Echo"][1] != text("header", stars) ||
			resp.Trailer.Get("Echo") != text("trailer", stars) || masked() != (place != "nowhere") {
			t.Errorf("%s: %q, %v, %v, masked %v", place, body, resp.Header, resp.Trailer, masked())
		}
	}
}

func TestUnreadableEncodingIsNamed(t *testing.T) {
	for _, encoding := range []string{"compress", "gzip, br", "gzip"} {
		_, err := Response(answer(encoding, strings.NewReader("not what it claims")), masker)
		if err == nil || !strings.Contains(err.Error(), encoding) {
			t.Errorf("%s: %v", encoding, err)
		}
	}
}

func TestEncodingIsIgnoredWithNothingToSearch(t *testing.T) {
	for name, change := range map[string]func(*http.Response){
		"HEAD": func(r *http.Response) { r.Request = &http.Request{Method: "HEAD"} },
		"204":  func(r *http.Response) { r.StatusCode = 204 },
		"304":  func(r *http.Response) { r.StatusCode = 304 },
	} {
		resp := answer("compress", strings.NewReader(""))
		change(resp)
		if _, err := Response(resp, masker); err != nil || resp.Header.Get("Content-Length") != "7" {
			t.Errorf("%s: %v, %v", name, err, resp.Header)
		}
	}
	if masked, err := Response(answer("compress", strings.NewReader("x")), nil); err != nil || masked() {
		t.Errorf("no credential: %v", err)
	}
}

func TestSwitchedConnectionNeverWaits(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	resp := answer("", near)
	resp.StatusCode = 101
	masked := must.Get(Response(resp, masker))
	conn := resp.Body.(io.ReadWriteCloser)
	go func() { _, _ = io.Copy(far, far) }()
	for _, frame := range [][2]string{{"a " + secret, "a " + stars}, {"sk-l", "sk-l"}, {secret[4:] + "!", stars[4:] + "!"}} {
		must.Get(conn.Write([]byte(frame[0])))
		buf := make([]byte, 100)
		if got := string(buf[:must.Get(conn.Read(buf))]); got != frame[1] {
			t.Errorf("read %q, want %q", got, frame[1])
		}
	}
	if !masked() {
		t.Error("not reported as masked")
	}
}

func BenchmarkResponse(b *testing.B) {
	text := []byte(strings.Repeat(`{"id":17,"summary":"stand-up"},`, 64))
	for encoding, body := range map[string][]byte{"identity": text, "gzip": compress("gzip", text)} {
		b.Run(encoding, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				resp := answer(encoding, bytes.NewReader(body))
				must.Get(Response(resp, masker))
				must.Get(io.Copy(io.Discard, resp.Body))
			}
		})
	}
}
