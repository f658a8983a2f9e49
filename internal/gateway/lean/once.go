package lean

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
)

// An http.Transport sends a request that it takes for idempotent again, on each idle connection
// in turn, if the server closes without an answer. It has no setting against that. But it asks
// for the proxy before each try, and an error there ends the request.

var errUnanswered = errors.New("it closed the connection without an answer, and may have acted on the request")

type writtenKey struct{}

// sendOnce sends r through the http.Transport, and notes when any of it is written.
func (t *Transport) sendOnce(r *http.Request) (*http.Response, error) {
	written := new(atomic.Bool)
	ctx := context.WithValue(r.Context(), writtenKey{}, written)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { written.Store(true) }})
	return t.Transport.RoundTrip(r.WithContext(ctx))
}

// proxyUnlessWritten is the http.Transport's Proxy.
func (t *Transport) proxyUnlessWritten(r *http.Request) (*url.URL, error) {
	if written, ok := r.Context().Value(writtenKey{}).(*atomic.Bool); ok && written.Load() {
		return nil, errUnanswered
	}
	if t.proxy == nil {
		return nil, nil
	}
	return t.proxy(r)
}
