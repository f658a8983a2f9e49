package mask

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds a zstd decoder's memory. HTTP allows 8 MiB (RFC 9659).
const maxWindow = 32 << 20

// A coding is a Content-Encoding.
type coding struct {
	name     string
	open     func(*bufio.Reader) (io.Reader, error)
	compress func(io.Writer) compressor
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

var codings = map[string]*coding{
	"gzip":    {"gzip", openGzip, compressGzip},
	"x-gzip":  {"x-gzip", openGzip, compressGzip},
	"deflate": {"deflate", openDeflate, compressDeflate},
	"zstd":    {"zstd", openZstd, compressZstd},
	"br":      {"br", openBrotli, compressBrotli},
}

// codingOf returns nil for a body that is not compressed.
func codingOf(h http.Header) (*coding, error) {
	var names []string
	for _, value := range h["Content-Encoding"] {
		for name := range strings.SplitSeq(strings.ToLower(value), ",") {
			name = strings.TrimSpace(name)
			if name != "" && name != "identity" {
				names = append(names, name)
			}
		}
	}
	if names == nil {
		return nil, nil
	}
	name := strings.Join(names, ", ")
	if c := codings[name]; c != nil {
		return c, nil
	}
	return nil, fmt.Errorf("the answer has Content-Encoding %.80q, which cannot be searched for the credential; "+
		"ask in Accept-Encoding for one of gzip, deflate, br, zstd and identity", name)
}

// gunzips holds readers whose streams have ended. A new one costs a tenth of what decoding a page of JSON does.
var gunzips = sync.Pool{New: func() any { return new(gzip.Reader) }}

func openGzip(in *bufio.Reader) (io.Reader, error) {
	r := gunzips.Get().(*gzip.Reader)
	if err := r.Reset(in); err != nil {
		return nil, err
	}
	// Otherwise it keeps the end of one member until the next begins.
	r.Multistream(false)
	return r, nil
}

// openDeflate reads zlib, which the name means, and the bare stream that some servers send.
func openDeflate(in *bufio.Reader) (io.Reader, error) {
	if head, err := in.Peek(2); err == nil && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		return zlib.NewReader(in)
	}
	return flate.NewReader(in), nil
}

func openZstd(in *bufio.Reader) (io.Reader, error) {
	// With a concurrency of one it starts no goroutine, so it need not be closed.
	return zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
}

// The compressors favour speed, as the way to the agent is short. Their options are valid, so none fails.

func compressGzip(w io.Writer) compressor {
	c, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	return c
}

func compressDeflate(w io.Writer) compressor {
	c, _ := zlib.NewWriterLevel(w, zlib.BestSpeed)
	return c
}

func compressZstd(w io.Writer) compressor {
	c, _ := zstd.NewWriter(w,
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10))
	return c
}

func compressBrotli(w io.Writer) compressor {
	return brotli.NewWriterOptions(w, brotli.WriterOptions{Quality: 2, LGWin: 17})
}

func (c *coding) decode(r io.Reader) io.Reader { return &decoder{coding: c, in: bufio.NewReader(r)} }

// A decoder reads any number of compressed streams in a row, none included.
type decoder struct {
	coding *coding
	in     *bufio.Reader
	// stream is nil between streams.
	stream io.Reader
}

func (d *decoder) Read(p []byte) (n int, err error) {
	if d.stream == nil {
		if _, err := d.in.Peek(1); err != nil {
			return 0, err
		}
		d.stream, err = d.coding.open(d.in)
	}
	if err == nil {
		n, err = d.stream.Read(p)
		if err == io.EOF {
			if gunzip, ok := d.stream.(*gzip.Reader); ok {
				gunzips.Put(gunzip)
			}
			d.stream = nil
			err = nil
		}
	}
	if err != nil {
		err = fmt.Errorf("searching the %s answer for the credential: %w", d.coding.name, err)
	}
	return n, err
}

// Decode undoes the Content-Encoding of an answer that is to be read, not only passed on.
func Decode(resp *http.Response) error {
	coding, err := codingOf(resp.Header)
	if coding == nil || bodiless(resp) {
		return err
	}
	resp.Header.Del("Content-Encoding")
	dropLength(resp)
	resp.Body = struct {
		io.Reader
		io.Closer
	}{coding.decode(resp.Body), resp.Body}
	return nil
}

func dropLength(resp *http.Response) {
	resp.Header.Del("Content-Length")
	resp.ContentLength = -1
}
