package api

import (
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

// Error is a problem document as huma needs it.
type Error zanjir.Error

func (e *Error) Error() string { return e.Detail }

// GetStatus implements huma.StatusError.
func (e *Error) GetStatus() int { return e.Status }

// ContentType implements huma.ContentTypeFilter.
func (*Error) ContentType(string) string { return problem.ContentType }

// huma offers no other place to shape its own errors than this variable.
func init() { huma.NewError = malformed }

// malformed describes a request that huma could not read. It names places and
// never values, which may be secrets.
func malformed(status int, message string, causes ...error) huma.StatusError {
	why := refusal.New(refusal.InvalidRequest, "%s", message)
	var places []string
	for _, cause := range causes[:min(len(causes), 5)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			places = append(places, detail.Location+": "+detail.Message)
		}
	}
	switch {
	case status == http.StatusRequestEntityTooLarge:
		why = refusal.New(refusal.TooLarge, "an API body is limited to %d MiB", maxBody>>20)
	case status >= http.StatusInternalServerError:
		return (*Error)(problem.From(refusal.Fail(refusal.Internal, "%s", message), nil))
	case places != nil:
		why = refusal.New(refusal.InvalidRequest, "%.1000s (see /v1/openapi.json)", strings.Join(places, "; "))
	}
	return (*Error)(problem.From(why, nil))
}

// finishProblem adds the headers that go with a problem document.
func finishProblem(ctx huma.Context, _ string, answer any) (any, error) {
	if e, ok := answer.(*Error); ok {
		_, w := humago.Unwrap(ctx)
		problem.SetHeaders(w.Header(), (*zanjir.Error)(e))
	}
	return answer, nil
}
