package gateway

import (
	"bytes"
	"io"
	"net/http"

	"github.com/zanjir/zanjir/internal/token"
)

// redact masks the secrets in a request's path and fields, which are recorded.
// The request is then decided on what the record says.
func (g *Gateway) redact(in *inbound) {
	redactor := g.Credentials.Redactor(in.r.Context())
	action := &in.request.Action
	action.Path = redactor.Text(action.Path)
	for _, field := range action.Fields {
		for i := range field.Values {
			field.Values[i].Text = redactor.Text(field.Values[i].Text)
		}
	}
}

// blankTokens keeps zanjir's tokens out of a body that goes upstream, as when a model is shown the output of env.
func (x *exchange) blankTokens(out *http.Request) {
	found := func() { x.reply.masked.Store(true) }
	if out.Header.Get("Content-Encoding") == "" || x.call.Body == nil {
		out.Body = &token.BlankReader{ReadCloser: out.Body, Found: found}
		return
	}
	// A model's request has been decompressed already. With a token in it, it is sent so.
	if blanked, _ := token.Blank(x.call.Body); blanked {
		found()
		out.Header.Del("Content-Encoding")
		out.Body = io.NopCloser(bytes.NewReader(x.call.Body))
		out.ContentLength = int64(len(x.call.Body))
	}
}
