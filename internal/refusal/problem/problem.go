// Package problem turns errors into the RFC 9457 documents that every door and
// the API answer with.
package problem

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

// ContentType is the media type of a problem document.
const ContentType = "application/problem+json"

// statuses holds the codes that are not 403.
var statuses = map[refusal.Code]int{
	refusal.InvalidRequest:        http.StatusBadRequest,
	refusal.AmbiguousRequest:      http.StatusBadRequest,
	refusal.Unauthenticated:       http.StatusUnauthorized,
	refusal.InvalidProof:          http.StatusUnauthorized,
	refusal.NotFound:              http.StatusNotFound,
	refusal.Conflict:              http.StatusConflict,
	refusal.TooLarge:              http.StatusRequestEntityTooLarge,
	refusal.RateLimited:           http.StatusTooManyRequests,
	refusal.Internal:              http.StatusInternalServerError,
	refusal.UpstreamFailed:        http.StatusBadGateway,
	refusal.CredentialUnavailable: http.StatusServiceUnavailable,
	refusal.IssuerUnavailable:     http.StatusServiceUnavailable,
	refusal.LedgerUnavailable:     http.StatusServiceUnavailable,
}

// From describes err. An error that is no refusal is logged, and shown only as a fault.
func From(err error, log *slog.Logger) *zanjir.Error {
	r, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		if !errors.Is(err, context.Canceled) {
			log.Error("internal fault", "cause", token.Mask(err.Error()))
		}
		r = refusal.New(refusal.Internal, "zanjir failed, and this is no policy denial: the server's log has the cause")
	}
	status, ok := statuses[r.Code]
	if !ok {
		status = http.StatusForbidden
	}
	return &zanjir.Error{
		Title: http.StatusText(status), Status: status, Code: string(r.Code),
		Detail: token.Mask(r.Detail), Needed: token.Mask(r.Needed), ActionID: r.ActionID, ApprovalID: r.ApprovalID,
		RetryAfter: int((r.RetryAfter + time.Second - 1) / time.Second),
	}
}

// SetHeaders adds the headers that go with p.
func SetHeaders(h http.Header, p *zanjir.Error) {
	h.Set("Zanjir-Error", p.Code)
	if p.ActionID != "" {
		h.Set("Zanjir-Action", p.ActionID)
	}
	if p.RetryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(p.RetryAfter))
	}
	if p.Status == http.StatusProxyAuthRequired {
		h.Set("Proxy-Authenticate", `Basic realm="zanjir"`)
	} else if p.Status == http.StatusUnauthorized && p.Code == string(refusal.InvalidProof) {
		h.Set("WWW-Authenticate", `DPoP realm="zanjir", error="invalid_dpop_proof", algs="`+token.Algorithms+`"`)
	} else if p.Status == http.StatusUnauthorized && h.Get("WWW-Authenticate") == "" {
		h.Set("WWW-Authenticate", `Bearer realm="zanjir"`)
	}
}

// Write answers with p.
func Write(w http.ResponseWriter, p *zanjir.Error) {
	body, _ := json.Marshal(p)
	h := w.Header()
	SetHeaders(h, p)
	h.Set("Content-Type", ContentType)
	h.Set("Content-Length", strconv.Itoa(len(body)+1))
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(body, '\n'))
}
