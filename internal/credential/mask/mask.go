// Package mask keeps secrets in an answer from reaching the agent: a credential
// that the upstream writes back, and the members in which it hands out a new one.
// A secret becomes as many asterisks. Nothing is held back but what could be the
// start of one, and a short compressed body. Memory does not grow with the body.
package mask

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/credential"
)

// Header masks the values of h in place, and reports whether any held a secret.
func Header(h http.Header, m *credential.Masker) bool {
	found := false
	for _, values := range h {
		for i, value := range values {
			if masked, ok := m.String(value); ok {
				values[i] = masked
				found = true
			}
		}
	}
	return found
}

// Response masks resp's headers now, its body as it is read, and its trailers
// when the body ends. Besides m's secrets it masks the values of the named
// members of a JSON or XML body.
//
// masked reports whether a secret has been found so far, and may be called from
// any goroutine. Even after an error, resp.Body must be closed.
func Response(resp *http.Response, m *credential.Masker, members ...string) (masked func() bool, err error) {
	if m == nil && len(members) == 0 {
		return func() bool { return false }, nil
	}
	b := &body{source: resp.Body, resp: resp, masker: m, members: members}
	b.inHeader.Store(Header(resp.Header, m))
	if conn, ok := resp.Body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = &switched{ReadWriteCloser: conn, masker: m, found: &b.inBody}
		return b.masked, nil
	}
	if resp.Body == http.NoBody {
		return b.masked, nil
	}
	resp.Body = b
	return b.masked, b.open()
}

func bodiless(resp *http.Response) bool {
	return resp.Body == http.NoBody || resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified ||
		resp.Request != nil && resp.Request.Method == http.MethodHead
}

// A body is an answer's as the agent may see it.
type body struct {
	io.Reader
	source           io.ReadCloser
	resp             *http.Response
	masker           *credential.Masker
	members          []string
	inHeader, inBody atomic.Bool
}

func (b *body) masked() bool { return b.inHeader.Load() || b.inBody.Load() }

func (b *body) open() error {
	coding, err := codingOf(b.resp.Header)
	switch {
	case bodiless(b.resp) || coding == nil && err == nil:
		// Even without a body, HTTP/2 may send trailers.
		b.Reader = b.filter(b.source)
		return nil
	case err != nil:
		return err
	}
	return b.openCompressed(coding)
}

// filter returns plain with its secrets masked.
func (b *body) filter(plain io.Reader) io.Reader {
	secrets := b.masker.Reader(plain)
	members := newMemberMask(b.resp.Header, b.members)
	return readerFunc(func(p []byte) (int, error) {
		n, err := secrets.Read(p)
		if found := members.apply(p[:n]); found || secrets.Masked() {
			b.inBody.Store(true)
		}
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err == io.EOF && Header(b.resp.Trailer, b.masker) {
		b.inHeader.Store(true)
	}
	return n, err
}

func (b *body) Close() error { return b.source.Close() }
