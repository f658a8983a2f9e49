package mask

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// compressors are named by their encoding and then any variety.
var compressors = map[string]func(io.Writer) compressor{
	"gzip":         func(w io.Writer) compressor { return gzip.NewWriter(w) },
	"gzip stored":  func(w io.Writer) compressor { return must.Get(gzip.NewWriterLevel(w, gzip.NoCompression)) },
	"gzip members": func(w io.Writer) compressor { return members{gzip.NewWriter(w), w} },
	"deflate":      func(w io.Writer) compressor { return zlib.NewWriter(w) },
	"deflate bare": func(w io.Writer) compressor { return must.Get(flate.NewWriter(w, 1)) },
	"br":           func(w io.Writer) compressor { return brotli.NewWriterLevel(w, 2) },
	"zstd":         func(w io.Writer) compressor { return must.Get(zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))) },
}

type members struct {
	*gzip.Writer
	to io.Writer
}

func (m members) Flush() error {
	defer m.Reset(m.to)
	return m.Close()
}

func compress(kind string, parts ...[]byte) []byte {
	var out bytes.Buffer
	w := compressors[kind](&out)
	for i, part := range parts {
		if must.Get(w.Write(part)); i < len(parts)-1 {
			must.Get(0, w.Flush())
		}
	}
	must.Get(0, w.Close())
	return out.Bytes()
}

// eachKind runs on a clock that moves only while everything waits.
func eachKind(t *testing.T, test func(t *testing.T, kind, encoding string)) {
	for kind := range compressors {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, kind, strings.Fields(kind)[0]) })
		})
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	must.Get(rand.NewChaCha8([32]byte{}).Read(b))
	return b
}

// sized returns an answer whose length is known.
func sized(encoding string, body []byte) *http.Response {
	resp := answer(encoding, iotest.HalfReader(bytes.NewReader(body)))
	resp.ContentLength = int64(len(body))
	return resp
}

func streamed(encoding string, body io.Reader) *http.Response {
	resp := answer(encoding, body)
	dropLength(resp)
	return resp
}

func TestCleanBodyKeepsItsBytes(t *testing.T) {
	testenv.Slow(t)
	eachKind(t, func(t *testing.T, kind, encoding string) {
		// Every tail of the last could begin the secret.
		for _, sent := range [][]byte{nil, compress(kind), compress(kind, []byte("sk-live")),
			compress(kind, noise(maxHeld-1<<20)), compress(kind, bytes.Repeat([]byte("s"), 1<<20))} {
			resp := sized(encoding, sent)
			resp.Body = io.NopCloser(iotest.DataErrReader(resp.Body))
			masked := must.Get(Response(resp, masker))
			got, err := io.ReadAll(resp.Body)
			if err != nil || !bytes.Equal(got, sent) || masked() || len(resp.Header) != 2 || int(resp.ContentLength) != len(sent) {
				t.Errorf("%d of %d bytes, %v, %v, masked %v", len(got), len(sent), err, resp.Header, masked())
			}
		}
	})
}

func TestASecretIsMaskedWhereverItIs(t *testing.T) {
	testenv.Slow(t)
	eachKind(t, func(t *testing.T, kind, encoding string) {
		pads := []string{"", string(noise(maxHeld/2 + 1))}
		// These end around the end of deflate's window, where output comes in mid-block.
		for _, offset := range []int{-20, -10, -1, 0, 1} {
			pads = append(pads, strings.Repeat("x", 32<<10+offset))
		}
		for _, pad := range pads {
			sent := compress(kind, []byte(pad+secret[:5]), []byte(secret[5:]+pad+secret))
			answers := []*http.Response{sized(encoding, sent), streamed(encoding, bytes.NewReader(sent))}
			if len(pad) < 1<<20 {
				answers = append(answers, streamed(encoding, iotest.OneByteReader(bytes.NewReader(sent))))
			}
			for _, resp := range answers {
				masked := must.Get(Response(resp, masker))
				if resp.Header.Get("Content-Encoding") != encoding || len(resp.Header) != 1 || resp.ContentLength != -1 {
					t.Errorf("%v, length %d", resp.Header, resp.ContentLength)
				}
				got, err := io.ReadAll(codings[encoding].decode(resp.Body))
				if err != nil || string(got) != pad+stars+pad+stars || !masked() {
					t.Errorf("%d bytes, %v, masked %v", len(got), err, masked())
				}
			}
		}
	})
}

func TestACutStreamNeverLooksWhole(t *testing.T) {
	testenv.Slow(t)
	eachKind(t, func(t *testing.T, kind, encoding string) {
		sent := compress(kind, noise(100_000))
		resp := streamed(encoding, bytes.NewReader(sent[:len(sent)/2]))
		must.Get(Response(resp, masker))
		if _, err := io.ReadAll(resp.Body); err == nil {
			t.Error("the body ended cleanly")
		}
	})
}

func TestFlushedEventsStream(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, encoding string) {
		source, upstream := io.Pipe()
		resp := streamed(encoding, source)
		must.Get(Response(resp, masker))
		defer resp.Body.Close()
		events := codings[encoding].decode(resp.Body)
		var sent bytes.Buffer
		w := compressors[kind](&sent)
		// The second event ends exactly where deflate's window does.
		for _, size := range []int{100, 32<<10 - 100, 9, 200_000, 160 << 10} {
			event := fmt.Sprintf("data: %s\n\n", strings.Repeat("e", size-8))
			must.Get(io.WriteString(w, event))
			must.Get(0, w.Flush())
			flushed := bytes.Clone(sent.Next(sent.Len()))
			go func() { _, _ = upstream.Write(flushed) }()
			got := make([]byte, len(event))
			must.Get(io.ReadFull(events, got))
			if string(got) != event {
				t.Fatalf("the event of %d bytes changed", size)
			}
		}
	})
}

func TestExpandingBodyTakesFlatMemory(t *testing.T) {
	testenv.Slow(t)
	const size = 64 << 20
	zeros := make([]byte, size)
	for _, encoding := range []string{"gzip", "br", "zstd"} {
		sent := compress(encoding, zeros)
		for _, resp := range []*http.Response{sized(encoding, sent), streamed(encoding, bytes.NewReader(sent))} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			must.Get(Response(resp, masker))
			got := must.Get(io.ReadAll(resp.Body))
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; len(got) > size/100 || used > size/3 {
				t.Errorf("%s: %d bytes came, and %d were allocated", encoding, len(got), used)
			}
			plain := must.Get(io.Copy(io.Discard, codings[encoding].decode(bytes.NewReader(got))))
			if plain != size || resp.ContentLength >= 0 && !bytes.Equal(got, sent) {
				t.Errorf("%s: %d bytes came, which decode to %d", encoding, len(got), plain)
			}
		}
	}
}

func TestPaddingIsNotPassedOn(t *testing.T) {
	// A skippable zstd frame, which decodes to nothing.
	frame := append([]byte{0x50, 0x2a, 0x4d, 0x18, byte(len(secret)), 0, 0, 0}, secret...)
	for _, resp := range []*http.Response{sized("zstd", frame), streamed("zstd", bytes.NewReader(frame))} {
		must.Get(Response(resp, masker))
		if got := must.Get(io.ReadAll(resp.Body)); bytes.Contains(got, []byte(secret)) {
			t.Errorf("got %q", got)
		}
	}
}
