package mask

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

type compressor interface {
	io.WriteCloser
	Flush() error
}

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

func TestCleanBodyKeepsItsBytes(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, encoding string) {
		// Every tail of the last could begin the secret.
		for _, sent := range [][]byte{nil, compress(kind), compress(kind, []byte("sk-live")),
			compress(kind, noise(maxHeld+lookAheadBytes)), compress(kind, bytes.Repeat([]byte("s"), 1<<20))} {
			for _, divide := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.DataErrReader} {
				resp := answer(encoding, divide(bytes.NewReader(sent)))
				masked := must.Get(Response(resp, masker))
				got, err := io.ReadAll(resp.Body)
				if err != nil || !bytes.Equal(got, sent) || masked() || len(resp.Header) != 2 || resp.ContentLength != 7 {
					t.Errorf("%d of %d bytes, %v, %v, masked %v", len(got), len(sent), err, resp.Header, masked())
				}
			}
		}
	})
}

func TestEarlySecretIsSentDecoded(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, encoding string) {
		for _, pad := range []string{"", string(noise(300_000))} {
			sent := compress(kind, []byte(pad+secret[:5]), []byte(secret[5:]+pad+secret))
			resp := answer(encoding, iotest.HalfReader(bytes.NewReader(sent)))
			masked := must.Get(Response(resp, masker))
			got, err := io.ReadAll(resp.Body)
			if err != nil || string(got) != pad+stars+pad+stars || !masked() || len(resp.Header) != 0 || resp.ContentLength != -1 {
				t.Errorf("%d bytes, %v, %v, masked %v", len(got), err, resp.Header, masked())
			}
		}
	})
}

type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

func TestLateSecretFailsTheRead(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, encoding string) {
		check := func(before []byte, source func([]byte) io.Reader, parts ...[]byte) {
			t.Helper()
			resp := answer(encoding, source(compress(kind, parts...)))
			masked := must.Get(Response(resp, masker))
			got, err := io.ReadAll(resp.Body)
			if !errors.Is(err, ErrEchoed) || !masked() {
				t.Fatalf("%v, masked %v", err, masked())
			}
			s := &scanner{held: got, sourceErr: io.EOF, decoder: decoder{coding: codings[encoding]}}
			s.decoder.in = s
			// What cannot be decoded yet may still be there to see.
			if seen, _ := io.ReadAll(&s.decoder); !bytes.HasPrefix(before, seen) || bytes.Contains(got, []byte(secret[:6])) {
				t.Errorf("what passed decodes to %d bytes, and the secret begins at %d", len(seen), len(before))
			}
		}
		far := noise(2 * lookAheadBytes)
		check(far, func(b []byte) io.Reader { return bytes.NewReader(b) }, append(far, secret...))
		slow := func(b []byte) io.Reader {
			return io.MultiReader(pause(time.Second), iotest.OneByteReader(bytes.NewReader(b)))
		}
		check([]byte("one two "), slow, []byte("one "), []byte("two "+secret[:9]), []byte(secret[9:]))
		// Around the end of deflate's window, where output comes in mid-block.
		for _, at := range []int{-20, -10, -1, 0, 1} {
			before := bytes.Repeat([]byte("x"), 32<<10+at)
			check(before, slow, append(before, secret...))
		}
	})
}

func TestFlushedEventsStream(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, encoding string) {
		source, upstream := io.Pipe()
		resp := answer(encoding, source)
		start := time.Now()
		must.Get(Response(resp, masker))
		defer resp.Body.Close()
		var sent bytes.Buffer
		w := compressors[kind](&sent)
		// The second event ends exactly where deflate's window does.
		for _, size := range []int{100, 32<<10 - 100, 9, 200_000, len(scratch{})} {
			must.Get(fmt.Fprintf(w, "data: %s\n\n", strings.Repeat("e", size-8)))
			must.Get(0, w.Flush())
			event := bytes.Clone(sent.Next(sent.Len()))
			go func() { _, _ = upstream.Write(event) }()
			got := make([]byte, len(event))
			if must.Get(io.ReadFull(resp.Body, got)); !bytes.Equal(got, event) {
				t.Fatalf("the event of %d bytes changed", size)
			}
		}
		if waited := time.Since(start); waited != lookAheadTime {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestExpandingBodyTakesFlatMemory(t *testing.T) {
	const size = 64 << 20
	zeros := make([]byte, size)
	for _, encoding := range []string{"gzip", "br", "zstd"} {
		sent := compress(encoding, zeros)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		resp := answer(encoding, bytes.NewReader(sent))
		must.Get(Response(resp, masker))
		n := must.Get(io.Copy(io.Discard, resp.Body))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; int(n) != len(sent) || used > size/3 {
			t.Errorf("%s: %d of %d bytes, %d allocated", encoding, n, len(sent), used)
		}
	}
}

func TestEndlessPaddingIsRefused(t *testing.T) {
	// A skippable zstd frame of 16 MiB.
	frame := append([]byte{0x50, 0x2a, 0x4d, 0x18, 0, 0, 0, 1}, make([]byte, 16<<20)...)
	resp := answer("zstd", bytes.NewReader(frame))
	_, err := Response(resp, masker)
	if err == nil {
		_, err = io.ReadAll(resp.Body)
	}
	if err == nil || !strings.Contains(err.Error(), "4 MiB") {
		t.Error(err)
	}
}
