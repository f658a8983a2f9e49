package gateway

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// fingerprint tells a request that needs an approval from others that are recorded alike.
// The hash is zero if the body is too large to be read.
func (g *Gateway) fingerprint(in *inbound) (hash task.Hash, why *refusal.Error) {
	switch {
	case in.tool != nil:
		return in.tool.fingerprint()
	case in.r.Method == http.MethodConnect:
		return task.HashOf(in.r.Method), nil
	}
	g.whileLive(in, func() { hash, why = fingerprintBody(in.r, in.egress.config.BodyLimit) })
	return hash, why
}

// fingerprintBody reads a body of up to limit bytes, and leaves it to be read again. The hash
// takes in the scheme, the query, and the headers that say what the body or the exchange is.
func fingerprintBody(r *http.Request, limit int64) (hash task.Hash, _ *refusal.Error) {
	if r.ContentLength > limit {
		return hash, nil
	}
	var body []byte
	if r.Body != nil && r.Body != http.NoBody {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); err != nil {
			return hash, refusal.New(refusal.InvalidRequest, "the body ended before it was whole: send the request again")
		}
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(body), r.Body), r.Body}
	}
	if int64(len(body)) <= limit {
		hash = task.HashOf(fmt.Sprintf("%s %q %q %q %q %x", r.URL.Scheme, r.URL.RawQuery,
			r.Header["Content-Type"], r.Header["Content-Encoding"], r.Header["Upgrade"], sha256.Sum256(body)))
	}
	return hash, nil
}
