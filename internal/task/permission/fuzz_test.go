package permission

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// FuzzSpelling holds that whatever is read has one spelling, which reads back the
// same: a verifier and the server must agree on what a recorded grant means.
func FuzzSpelling(f *testing.F) {
	for _, seed := range []string{
		"", "*", "a.*", "a.b", " a.b : f = x ", "a:f=", "a:f=*", "a:f=**", `a:f=\`, `a:f=\*\,\|\\`, "a:f=x*,g=*y,h<=010.50",
		"a:f<=", "a:f<=1e9", "a:f=x|y", "a:f=x|*", "a:f=1,f=2", "a:f=../*", "a:f=\xff", "a:f=\x00\n", "a:,", "a:f<==1",
		"a=5", "*=0", "a.*=3/1m", "a=1/0s", "a=99999999999999999999", "a=1/99999999999d",
	} {
		f.Add(seed, "x/y")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		if b, err := ParseBudget(text); err == nil {
			if again, err := ParseBudget(b.String()); err != nil || again != b {
				t.Errorf("the budget %q is spelled %q, which reads as %v, %v", text, b, again, err)
			}
		}
		p, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(p.String()); err != nil || !reflect.DeepEqual(again, p) {
			t.Errorf("%q is spelled %q, which reads as %#v, %v", text, p, again, err)
		}
		if !p.Covers(p) {
			t.Errorf("%q does not cover itself", p)
		}
		for _, pattern := range p.Patterns {
			if exact := (Pattern{pattern.Field, Exact, value}); pattern.covers(exact) != pattern.matches(value) {
				t.Errorf("%q covers and matches %q differently", pattern, value)
			}
		}
	})
}

type anyField struct{}

func (anyField) ScopeNames() []string { return []string{"a"} }
func (anyField) Explicit(string) bool { return false }

func (anyField) FieldNames(string) []string                     { return []string{"f", "g"} }
func (anyField) Normalize(_ string, p Pattern) (Pattern, error) { return p, nil }

func TestShortTextCannotBecomeHuge(t *testing.T) {
	var fields, values []string
	for i := range 1000 {
		fields, values = append(fields, fmt.Sprintf("f%d=x", i)), append(values, fmt.Sprint(i))
	}
	if _, err := Parse("a:" + strings.Join(fields[:maxFields], ",")); err != nil {
		t.Error(err)
	}
	if _, err := Parse("a:" + strings.Join(fields[:maxFields+1], ",")); err == nil || !strings.Contains(err.Error(), "at most 64 fields") {
		t.Errorf("65 fields: %v", err)
	}
	alternatives := "a:f=" + strings.Join(values, "|") + ",g="
	if _, err := Expand([]string{alternatives + strings.Repeat("x", 200)}, anyField{}); err != nil {
		t.Error(err)
	}
	if _, err := Expand([]string{alternatives + strings.Repeat("x", 300)}, anyField{}); err == nil || !strings.Contains(err.Error(), "256 KiB") {
		t.Errorf("300 KB of permissions: %v", err)
	}
}
