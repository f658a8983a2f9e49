// Package must holds the few helpers that tests in every package share.
package must

import (
	"testing"
	"time"
)

// Get returns v, and panics if there is an error. It is for a test's setup, in any goroutine.
func Get[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Do ends the test if there is an error.
func Do(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until done reports true, and returns how long that took.
func Eventually(t testing.TB, what string, done func() bool) time.Duration {
	t.Helper()
	return Settle(t, 30*time.Second, func() string {
		if done() {
			return ""
		}
		return "still waiting for " + what
	})
}

// Settle waits until amiss has nothing to say, and returns how long that took.
// Past the limit, the test ends with what amiss said last.
func Settle(t testing.TB, limit time.Duration, amiss func() string) time.Duration {
	t.Helper()
	began := time.Now()
	for complaint := amiss(); complaint != ""; complaint = amiss() {
		if time.Since(began) > limit {
			t.Fatal(complaint)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(began)
}
