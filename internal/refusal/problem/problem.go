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

// statusOf lists every code, and the linter holds it to that.
func statusOf(code refusal.Code) int {
	//exhaustive:enforce
	switch code {
	case refusal.InvalidRequest, refusal.AmbiguousRequest:
		return http.StatusBadRequest
	case refusal.Unauthenticated, refusal.InvalidProof:
		return http.StatusUnauthorized
	case refusal.ScopeNotGranted, refusal.NoRoute, refusal.Expired, refusal.Revoked, refusal.Closed,
		refusal.NotSubset, refusal.NotNarrower, refusal.ForeignStep, refusal.TokenLeak, refusal.PrivateAddress,
		refusal.ApprovalPending, refusal.ApprovalRefused, refusal.BudgetExhausted, refusal.Forbidden, refusal.Blocked:
		return http.StatusForbidden
	case refusal.NotFound:
		return http.StatusNotFound
	case refusal.Conflict:
		return http.StatusConflict
	case refusal.TooLarge:
		return http.StatusRequestEntityTooLarge
	case refusal.RateLimited:
		return http.StatusTooManyRequests
	}
	return http.StatusInternalServerError
}

func statusOfFault(code refusal.FaultCode) int {
	//exhaustive:enforce
	switch code {
	case refusal.UpstreamFailed:
		return http.StatusBadGateway
	case refusal.CredentialUnavailable, refusal.IssuerUnavailable, refusal.LedgerUnavailable:
		return http.StatusServiceUnavailable
	case refusal.Internal:
	}
	return http.StatusInternalServerError
}

// From describes err. One that is neither a refusal nor a fault is logged, and its words are not shown.
func From(err error, log *slog.Logger) *zanjir.Error {
	if r := refusal.In(err); r != nil {
		p := document(statusOf(r.Code), string(r.Code), r.Detail, r.RetryAfter)
		p.Needed = token.Mask(r.Needed)
		p.ActionID = r.ActionID
		p.ApprovalID = r.ApprovalID
		return p
	}
	f, ok := errors.AsType[*refusal.Fault](err)
	if !ok {
		if !errors.Is(err, context.Canceled) {
			log.Error("internal fault", "cause", token.Mask(err.Error()))
		}
		f = refusal.Fail(refusal.Internal, "zanjir failed, and this is no policy denial: the server's log has the cause")
	}
	p := document(statusOfFault(f.Code), string(f.Code), f.Detail, f.RetryAfter)
	p.ActionID = f.ActionID
	return p
}

func document(status int, code, detail string, retryAfter time.Duration) *zanjir.Error {
	return &zanjir.Error{
		Title: http.StatusText(status), Status: status, Code: code, Detail: token.Mask(detail),
		RetryAfter: int((retryAfter + time.Second - 1) / time.Second),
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

// An sdkError is where the clients of OpenAI's and Anthropic's APIs, and the agents
// built on them, look for the words to show.
type sdkError struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

// Write answers with p.
func Write(w http.ResponseWriter, p *zanjir.Error) {
	body, _ := json.Marshal(struct {
		*zanjir.Error
		ForSDKs sdkError `json:"error"`
	}{p, sdkError{Type: p.Code, Message: "zanjir: " + p.Error()}})
	h := w.Header()
	SetHeaders(h, p)
	h.Set("Content-Type", ContentType)
	h.Set("Content-Length", strconv.Itoa(len(body)+1))
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(body, '\n'))
}
