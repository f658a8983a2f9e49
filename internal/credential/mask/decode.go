package mask

import (
	"bufio"
	"io"
	"net/http"
)

// Decode undoes the Content-Encoding of an answer that is to be read, not only passed on.
func Decode(resp *http.Response) error {
	coding, err := codingOf(resp.Header)
	if coding == nil || bodiless(resp) {
		return err
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	resp.ContentLength = -1
	resp.Body = struct {
		io.Reader
		io.Closer
	}{&decoder{coding: coding, in: bufio.NewReader(resp.Body)}, resp.Body}
	return nil
}
