// Package mask keeps a credential that an upstream writes back from reaching
// the agent. An answer that holds none passes byte for byte. Nothing is held
// back but what could be the start of a secret and, for a moment, the start of
// a compressed body. Memory does not grow with the body.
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
// when the body ends. masked reports whether a secret has been found so far, and
// may be called from any goroutine. Even after an error, resp.Body must be closed.
// A compressed body is read ahead, so resp.Trailer must be left alone until it ends.
func Response(resp *http.Response, m *credential.Masker) (masked func() bool, err error) {
	if m == nil {
		return func() bool { return false }, nil
	}
	b := &body{source: resp.Body, resp: resp, masker: m}
	b.found.Store(Header(resp.Header, m))
	if conn, ok := resp.Body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = &switched{ReadWriteCloser: conn, masker: m, found: &b.found}
		return b.found.Load, nil
	}
	if bodiless(resp) {
		// HTTP/2 may still send trailers.
		if resp.Body != http.NoBody {
			b.plain, resp.Body = m.Reader(b.source), b
		}
		return b.found.Load, nil
	}
	coding, err := codingOf(resp.Header)
	if err != nil {
		return b.found.Load, err
	}
	resp.Body = b
	if coding == nil {
		b.plain = m.Reader(b.source)
		return b.found.Load, nil
	}
	return b.found.Load, b.lookAhead(coding)
}

func bodiless(resp *http.Response) bool {
	return resp.Body == http.NoBody || resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified ||
		resp.Request != nil && resp.Request.Method == http.MethodHead
}

// A body is read through plain or, while it stays compressed, through checked.
type body struct {
	source  io.ReadCloser
	resp    *http.Response
	masker  *credential.Masker
	plain   *credential.MaskedReader
	checked *checked
	found   atomic.Bool
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.plain != nil {
		n, err = b.plain.Read(p)
		if b.plain.Masked() {
			b.found.Store(true)
		}
	} else if n, err = b.checked.Read(p); err == ErrEchoed { //nolint:errorlint // never wrapped here
		b.found.Store(true)
	}
	if err == io.EOF && Header(b.resp.Trailer, b.masker) {
		b.found.Store(true)
	}
	return n, err
}

func (b *body) Close() error {
	if b.checked != nil {
		b.checked.stop()
	}
	return b.source.Close()
}
