package mask

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds a zstd decoder's memory. HTTP allows 8 MiB (RFC 9659).
const maxWindow = 32 << 20

// input is read by a decoder exactly as far as it needs: given ReadByte, none buffers.
type input interface {
	flate.Reader
	Peek(n int) ([]byte, error)
}

// A coding is a Content-Encoding, with what is known of when its decoder has
// given out all that its input so far stands for.
type coding struct {
	name string
	open func(input) (io.Reader, error)
	// slack is how much of what the decoder has read may be undecoded when it gives output.
	slack func(read []byte) int
	// idle reports whether a decoder that asks for input, perhaps one byte,
	// has made nothing of what it read since its last output.
	idle func(read []byte, oneByte bool) bool
}

// flush is the empty block with which a deflate stream is flushed.
var flush = []byte{0, 0, 0xff, 0xff}

// flateSlack covers one length and distance, and the bits read past them.
func flateSlack(read []byte) int {
	if bytes.HasSuffix(read, flush) {
		return 0
	}
	return 8
}

// flateIdle recognises a flush that follows a full window, and so gives no
// output. An empty last block looks the same, but then output is still to come,
// and it is the checksum that is asked for, not the byte that begins a block.
func flateIdle(read []byte, oneByte bool) bool {
	return oneByte && len(read) <= 16 && bytes.HasSuffix(read, flush)
}

func noSlack([]byte) int { return 0 }

var codings = map[string]*coding{
	"gzip":    {"gzip", openGzip, flateSlack, flateIdle},
	"x-gzip":  {"x-gzip", openGzip, flateSlack, flateIdle},
	"deflate": {"deflate", openDeflate, flateSlack, flateIdle},
	"zstd":    {"zstd", openZstd, noSlack, func([]byte, bool) bool { return false }},
	"br":      {"br", openBrotli, noSlack, func([]byte, bool) bool { return true }},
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

func openGzip(in input) (io.Reader, error) {
	r, err := gzip.NewReader(in)
	if err != nil {
		return nil, err
	}
	// Otherwise it keeps the end of one member until the next begins.
	r.Multistream(false)
	return r, nil
}

// openDeflate reads zlib, which the name means, and the bare stream that some servers send.
func openDeflate(in input) (io.Reader, error) {
	if head, err := in.Peek(2); err == nil && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		return zlib.NewReader(in)
	}
	return flate.NewReader(in), nil
}

func openZstd(in input) (io.Reader, error) {
	// Alone, it starts no goroutine and does not read ahead.
	return zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
}

func openBrotli(in input) (io.Reader, error) { return brotli.NewReader(in), nil }

// A decoder reads any number of compressed streams in a row, none included.
type decoder struct {
	coding *coding
	in     input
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
		if n, err = d.stream.Read(p); err == io.EOF {
			d.stream = nil
			err = nil
		}
	}
	if err != nil {
		err = fmt.Errorf("searching the %s answer for the credential: %w", d.coding.name, err)
	}
	return n, err
}
