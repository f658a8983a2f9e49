package refusal

import (
	"errors"
	"fmt"
	"time"
)

// A FaultCode is the stable name of a fault. On the wire it stands where a Code would.
type FaultCode string

// The faults. Their HTTP statuses are in package problem.
const (
	UpstreamFailed        FaultCode = "upstream_failed"
	CredentialUnavailable FaultCode = "credential_unavailable"
	LedgerUnavailable     FaultCode = "ledger_unavailable"
	IssuerUnavailable     FaultCode = "issuer_unavailable"
	Internal              FaultCode = "internal_error"
)

// A Fault is something that failed, in words that the caller may be shown. It is
// no decision about the request, so it cannot be recorded as a denial.
type Fault struct {
	Code   FaultCode
	Detail string
	// ActionID names the record of a request that was allowed before it failed.
	ActionID   string
	RetryAfter time.Duration
}

// Fail returns a fault with a formatted detail.
func Fail(code FaultCode, format string, args ...any) *Fault {
	return &Fault{Code: code, Detail: fmt.Sprintf(format, args...)}
}

func (f *Fault) Error() string { return f.Detail }

// FaultOf returns the code of the fault in err, or "" if there is none.
func FaultOf(err error) FaultCode {
	if f, ok := errors.AsType[*Fault](err); ok {
		return f.Code
	}
	return ""
}

// NameOf returns the code of the refusal or the fault in err. For any other
// error, whose words are for the log alone, it returns "".
func NameOf(err error) string {
	if code := CodeOf(err); code != "" {
		return string(code)
	}
	return string(FaultOf(err))
}
