// Package refusal names the ways in which zanjir says no.
//
// Every layer refuses with an *Error, and every door turns it into the same
// problem document. What has failed is a *Fault, or any other error, and is never
// shown or recorded as a denial.
package refusal

import (
	"errors"
	"fmt"
	"time"
)

// A Code is the stable name of a refusal. Programs switch on it.
type Code string

// The codes. Their HTTP statuses are in package problem.
const (
	InvalidRequest   Code = "invalid_request"
	AmbiguousRequest Code = "ambiguous_request"
	Unauthenticated  Code = "unauthenticated"
	InvalidProof     Code = "invalid_dpop_proof"
	ScopeNotGranted  Code = "scope_not_granted"
	NoRoute          Code = "no_route"
	Expired          Code = "expired"
	Revoked          Code = "revoked"
	Closed           Code = "closed"
	Blocked          Code = "blocked"
	NotSubset        Code = "not_subset"
	NotNarrower      Code = "not_narrower"
	ForeignStep      Code = "foreign_step"
	TokenLeak        Code = "token_leak"
	PrivateAddress   Code = "private_address"
	ApprovalPending  Code = "approval_pending"
	ApprovalRefused  Code = "approval_refused"
	BudgetExhausted  Code = "budget_exhausted"
	Forbidden        Code = "forbidden"
	NotFound         Code = "not_found"
	Conflict         Code = "conflict"
	TooLarge         Code = "too_large"
	RateLimited      Code = "rate_limited"
)

// An Error is a refusal whose Detail says what to do next.
type Error struct {
	Code   Code
	Detail string
	// Needed is a permission that would have admitted the request.
	Needed string
	// ActionID names the record, if the refusal has one.
	ActionID string
	// ApprovalID names the approval that the request waits for, or that was refused.
	ApprovalID string
	RetryAfter time.Duration
}

// New returns a refusal with a formatted detail.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Detail }

// OrNil returns e as an error, and keeps a nil pointer from becoming one that is not nil.
func (e *Error) OrNil() error {
	if e == nil {
		return nil
	}
	return e
}

// In returns the refusal in err, or nil if there is none.
func In(err error) *Error {
	r, _ := errors.AsType[*Error](err)
	return r
}

// CodeOf returns the code of the refusal in err, or "" if there is none.
func CodeOf(err error) Code {
	if r := In(err); r != nil {
		return r.Code
	}
	return ""
}
