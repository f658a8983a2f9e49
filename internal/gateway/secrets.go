package gateway

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/zanjir/zanjir/internal/token"
)

// redact masks the secrets in a request's path, fields and step, which are recorded.
// The request is then decided on what the record says.
func (g *Gateway) redact(in *inbound) {
	redactor := g.Credentials.Redactor(in.r.Context())
	action := &in.request.Action
	action.Path = redactor.Text(action.Path)
	in.request.StepName = redactor.Text(in.request.StepName)
	fields := action.Fields
	if also := in.request.Also; also != nil {
		fields = slices.Concat(fields, also.Fields)
	}
	for _, field := range fields {
		for i := range field.Values {
			field.Values[i].Text = redactor.Text(field.Values[i].Text)
		}
	}
}

// blankTokens keeps zanjir's tokens out of a body that goes upstream, as when a model is shown the output of env.
func (x *exchange) blankTokens(out *http.Request) {
	out.Body = &token.BlankReader{ReadCloser: out.Body, Found: func() { x.reply.masked.Store(true) }}
}

// blankCompressed is blankTokens for a model's request that came compressed, and was decompressed to be read.
// If that has a token in it, it is sent plain.
func (in *inbound) blankCompressed() {
	if in.call.Body == nil || in.r.Header.Get("Content-Encoding") == "" {
		return
	}
	in.blanked, _ = token.Blank(in.call.Body)
	if !in.blanked {
		return
	}
	in.r.Header.Del("Content-Encoding")
	in.r.Body = io.NopCloser(bytes.NewReader(in.call.Body))
	in.r.ContentLength = int64(len(in.call.Body))
	in.r.TransferEncoding = nil
	in.buffered = in.r.ContentLength
}
