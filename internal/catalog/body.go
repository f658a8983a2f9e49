package catalog

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir/internal/refusal"
)

// A medium is the kind of a body.
type medium uint8

const (
	otherMedium medium = iota
	noBody
	untyped
	jsonMedium
	formMedium
	multipartMedium
)

// mediumOf is as forgiving as any server, so that no form goes unnoticed.
func mediumOf(r *http.Request) medium {
	if r.Body == nil || r.Body == http.NoBody {
		return noBody
	}
	name := strings.ToLower(strings.Join(r.Header["Content-Type"], ","))
	base, _, _ := strings.Cut(name, ";")
	switch base = strings.TrimSpace(base); {
	case strings.Contains(name, "application/x-www-form-urlencoded"):
		return formMedium
	case strings.Contains(name, "multipart/form-data"):
		return multipartMedium
	case base == "application/json" || strings.HasSuffix(base, "+json") || strings.HasPrefix(base, "application/x-amz-json-"):
		return jsonMedium
	case base == "":
		return untyped
	}
	return otherMedium
}

// checkType is as strict as any server, so that fields come only from a body
// that all of them read alike.
func checkType(h http.Header, m medium) *refusal.Error {
	name, parameters, err := mime.ParseMediaType(h.Get("Content-Type"))
	form := m == formMedium && name == "application/x-www-form-urlencoded" ||
		m == multipartMedium && name == "multipart/form-data"
	if err != nil || len(h["Content-Type"]) != 1 || m != jsonMedium && !form {
		return ambiguous("fields are read from JSON and form bodies only: send one Content-Type, " +
			"application/json, application/x-www-form-urlencoded or multipart/form-data")
	}
	switch strings.ToLower(parameters["charset"]) {
	case "", "utf-8", "utf8", "us-ascii":
		return nil
	}
	return ambiguous("fields are read from UTF-8 only: send the body with charset=utf-8")
}

// A replay is a body whose start has been read already.
type replay struct {
	io.Reader
	io.Closer
}

// A failure ends a replay as the body itself ended.
type failure struct{ err error }

func (f failure) Read([]byte) (int, error) { return 0, f.err }

// peek returns up to n bytes of the body, and leaves it as if unread.
func peek(r *http.Request, n int64) ([]byte, error) {
	start, err := readUpTo(r, n)
	var rest io.Reader = r.Body
	if err != nil {
		rest = failure{err}
	} else if int64(len(start)) < n {
		rest = http.NoBody
	}
	r.Body = replay{io.MultiReader(bytes.NewReader(start), rest), r.Body}
	return start, err
}

// onTrust is how much memory a body gets for its stated length, before that much of it has come.
const onTrust = 64 << 10

// readUpTo reads n bytes of a body at most, into memory of about the right size.
func readUpTo(r *http.Request, n int64) ([]byte, error) {
	expected := min(n, r.ContentLength)
	if expected <= onTrust {
		return io.ReadAll(io.LimitReader(r.Body, n))
	}
	body := bytes.NewBuffer(make([]byte, 0, onTrust+bytes.MinRead))
	if read, err := body.ReadFrom(io.LimitReader(r.Body, onTrust)); err != nil || read < onTrust {
		return body.Bytes(), err
	}
	body.Grow(int(expected) - onTrust + bytes.MinRead)
	_, err := body.ReadFrom(io.LimitReader(r.Body, n-onTrust))
	return body.Bytes(), err
}

// readBody returns the whole body, decompressed.
func (c *Catalog) readBody(r *http.Request) ([]byte, *refusal.Error) {
	if r.ContentLength > c.BodyLimit {
		return nil, c.bodyTooLarge()
	}
	body, err := peek(r, c.BodyLimit+1)
	if err != nil {
		return nil, invalid("the body ended before it was whole: send the request again")
	}
	if coding := codingOf(r); coding != "" && len(body) > 0 && int64(len(body)) <= c.BodyLimit {
		body, err = decompress(coding, body, c.BodyLimit+1)
	}
	switch {
	case int64(len(body)) > c.BodyLimit || errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, c.bodyTooLarge()
	case errors.Is(err, errors.ErrUnsupported):
		return nil, ambiguous("the body's Content-Encoding cannot be read: use one of gzip, deflate and zstd, or none")
	case err != nil:
		return nil, invalid("the body is not one whole stream of its Content-Encoding: compress it again, or send it plain")
	}
	return body, nil
}

func (c *Catalog) bodyTooLarge() *refusal.Error {
	return refusal.New(refusal.TooLarge, "a body that must be read is at most %s: send less, or raise limits.body", humanize.IBytes(uint64(c.BodyLimit)))
}

func codingOf(r *http.Request) string {
	coding := strings.ToLower(strings.Join(r.Header["Content-Encoding"], ","))
	if coding == "identity" {
		return ""
	}
	return coding
}

// DecodeStart returns up to limit bytes of what a request's body stands for. If the
// body is not compressed, or cannot be decompressed, it returns all of that.
func DecodeStart(r *http.Request, body []byte, limit int64) []byte {
	if plain, _ := decompress(codingOf(r), body, limit); len(plain) > 0 {
		return plain
	}
	return body
}

// zstdWindow is the largest window that HTTP allows (RFC 9659).
const zstdWindow = 8 << 20

func decompress(coding string, body []byte, limit int64) ([]byte, error) {
	source := bytes.NewReader(body)
	var decoder io.Reader
	switch coding {
	case "gzip", "x-gzip":
		z, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		// Some servers stop at the first member, so a second is left over and refused.
		z.Multistream(false)
		decoder = z
	case "deflate":
		z, err := zlib.NewReader(source)
		if err != nil {
			return nil, err
		}
		decoder = z
	case "zstd":
		z, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
		if err != nil {
			return nil, err
		}
		defer z.Close()
		decoder = z
	default:
		return nil, errors.ErrUnsupported
	}
	plain, err := io.ReadAll(io.LimitReader(decoder, limit))
	if err == nil && source.Len() > 0 {
		err = errors.New("bytes follow the compressed stream")
	}
	return plain, err
}
