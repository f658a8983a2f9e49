package permission

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/refusal"
)

type vocabulary map[string][]string

func (v vocabulary) ScopeNames() []string { return slices.Sorted(maps.Keys(v)) }
func (vocabulary) Explicit(string) bool   { return false }

func (v vocabulary) FieldNames(scope string) []string { return v[scope] }

func (v vocabulary) Normalize(_ string, p Pattern) (Pattern, error) {
	if p.Field == "host" {
		p.Text = strings.ToLower(p.Text)
	}
	return p, nil
}

var known = vocabulary{"s": {"f", "g"}, "cal.list": nil, "cal.read": {"calendar"}, "cal.write": {"calendar", "to"}, "calc.run": nil, "web.read": {"host"}}

func set(t *testing.T, texts ...string) Set {
	t.Helper()
	s, err := Expand(texts, known)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestPatterns(t *testing.T) {
	for pattern, row := range map[string]struct{ match, miss []string }{
		"f=text":              {[]string{"text"}, []string{"Text", "text ", "tex", ""}},
		"f=":                  {[]string{""}, []string{"a"}},
		`f=a\,\|\*\\`:         {[]string{`a,|*\`}, []string{"a"}},
		"f=/docs/*":           {[]string{"/docs/", "/docs/a/b", "/docs/a..b", "/docs/..."}, []string{"/docs", "/docs/../admin", "/docs/a/..", `/docs/..\admin`}},
		"f=*@acme.example":    {[]string{"a@acme.example", "@acme.example"}, []string{"a@acme.example.org", "x@y,a@acme.example", "x;a@acme.example", "x a@acme.example", "x\na@acme.example", "x\u00a0a@acme.example"}},
		"f<=100":              {[]string{"100", "0", "0100", "99.999", "100.000"}, []string{"101", "100.000000000000000001", "1000", "-1", "+1", "1e1", "1.", ".5", " 1", "", "١"}},
		"f<=0.5":              {[]string{"0.49", "0.50"}, []string{"0.51", "1"}},
		"f<=9007199254740992": {[]string{"9007199254740992"}, []string{"9007199254740993"}},
	} {
		s := set(t, "s:"+pattern)
		for _, value := range slices.Concat(row.match, row.miss) {
			if got := s.Matches("s", Fields{Text("f", value)}); got != slices.Contains(row.match, value) {
				t.Errorf("%s on %q is %v", pattern, value, got)
			}
		}
		for _, absent := range []Fields{nil, {Text("f")}, {{"f", []Value{{Absent: true}}}}, {{"f", []Value{{Text: row.match[0], SHA256: "00"}}}}} {
			if s.Matches("s", absent) || !set(t, "s").Matches("s", absent) {
				t.Errorf("%s, or no pattern, is wrong on %v", pattern, absent)
			}
		}
	}
}

func TestEveryCombinationMustMatch(t *testing.T) {
	s := set(t, "s:f=a,g=1|2", "s:f=b,g=1")
	for _, row := range []struct {
		fields Fields
		want   bool
	}{
		{Fields{Text("f", "a"), Text("g", "1", "2")}, true},
		{Fields{Text("f", "a", "b"), Text("g", "1")}, true},
		{Fields{Text("f", "a", "b"), Text("g", "1", "2")}, false},
		{Fields{Text("f", "a"), {"g", []Value{{Text: "1"}, {Absent: true}}}}, false},
		{Fields{Text("f", slices.Repeat([]string{"a"}, 1024)...), Text("g", "1")}, true},
		{Fields{Text("f", slices.Repeat([]string{"a"}, 1025)...), Text("g", "1")}, false},
	} {
		if s.Matches("s", row.fields) != row.want {
			t.Errorf("%.20v: want %v", row.fields, row.want)
		}
	}
	if set(t, "cal.write:calendar=team").Matches("cal.write", Fields{Text("calendar", "other"), Text("to")}) {
		t.Error("an empty list hid the other field")
	}
	if set(t).Matches("s", nil) || set(t, "s").Matches("cal.list", nil) {
		t.Error("a scope that is not held matched")
	}
}

func TestCovering(t *testing.T) {
	for _, row := range [][3]string{
		{"s", "s:f=a", "narrower"},
		{"s:f=api", "s:f=api*", "outside"},
		{"s:f=api", "s", "outside"},
		{"s:f=api", "s:g=api", "outside"},
		{"s:f=api", "s:f=api,g=1", "narrower"},
		{"s:f=api*", "s:f=api-*", "narrower"},
		{"s:f=api*", "s:f=*api", "outside"},
		{"s:f=/docs/*", "s:f=/docs/../admin", "outside"},
		{"s:f=*@acme.example", `s:f=*\,x@acme.example`, "outside"},
		{"s:f=*@acme.example", "s:f=*.ops@acme.example", "narrower"},
		{"s:f<=100", "s:f<=99.5", "narrower"},
		{"s:f<=100", "s:f=100", "narrower"},
		{"s:f<=100", "s:f<=100.1", "outside"},
		{"s:f=1*", "s:f<=1", "outside"},
		{"s:f<=100", "s:f<=0100.0", "equal"},
		{"s:f=a|b", "s:f=b s:f=a", "equal"},
		{"s:f=a*", "s:f=a* s:f=ab", "equal"},
		{"s", "s:f=*", "equal"},
		{"s:f=a,g=b", "s:g=b,f=a", "equal"},
		{"cal.*", "cal.write cal.read cal.list", "equal"},
		{"cal.*", "calc.run", "outside"},
		{"s", "", "narrower"},
	} {
		parent, child := set(t, strings.Fields(row[0])...), set(t, strings.Fields(row[1])...)
		got := "narrower"
		if !child.Within(parent) {
			got = "outside"
		} else if parent.Within(child) {
			got = "equal"
		}
		if got != row[2] || (got == "outside") != (len(child.Outside(parent)) > 0) {
			t.Errorf("%s under %s is %s, want %s", row[1], row[0], got, row[2])
		}
	}
}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"s: g=1|2, f=b|a|a":       "[s:f=a,g=1 s:f=a,g=2 s:f=b,g=1 s:f=b,g=2]",
		"s:f=a|*":                 "[s]",
		"cal.*":                   "[cal.list cal.read cal.write]",
		"cal.*:calendar=team":     "[cal.read:calendar=team cal.write:calendar=team]",
		"*:to=*":                  "[cal.write]",
		"web.read:host=A.Example": "[web.read:host=a.example]",
	} {
		if got := fmt.Sprint(set(t, text)); got != want {
			t.Errorf("%s expands to %s, want %s", text, got, want)
		}
	}
	ceiling, err := ExpandCeiling([]string{"cal.*:calendar=team"}, known)
	later := Permission{"cal.later", []Pattern{{"calendar", Exact, "team"}}}
	if err != nil || !ceiling.Covers(later) || set(t, "cal.*").Covers(later) {
		t.Errorf("only a ceiling covers a later scope: %v, %v", ceiling, err)
	}
}

func TestBadPermissions(t *testing.T) {
	for text, want := range map[string]string{
		"": "write SCOPE", "s f=a": "write SCOPE", "s:": "FIELD=PATTERN", "s:f=a,b": `\,`, "s:f>=1": "FIELD<=NUMBER", "s:f<=ten": "needs digits",
		"s:f=a,f=b": "f=a|b", "s:f=a*b": "one *", "s:f=*a*": "one *", `s:f=C:\dir`: `write \\`, `s:f=a\`: `write \\`, "s:f=a/../*": ".. segment", "s:f=\xff": "UTF-8",
		"cal.raed": "nearest is cal.read", "cal.read:calender=a": "nearest is calendar", "cal.list:a=b": "no fields", "mail.*": "no scope",
	} {
		if _, err := Expand([]string{text}, known); refusal.CodeOf(err) != refusal.InvalidRequest || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestThePermissionsOfAGrantAreBounded(t *testing.T) {
	choices := strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyz012345", ""), "|")
	full := "s:f=" + choices + ",g=" + choices
	if n := len(set(t, full)); n != MaxPermissions {
		t.Errorf("%d permissions", n)
	}
	for _, texts := range [][]string{{full + "|6"}, {full, "cal.list"}} {
		if _, err := Expand(texts, known); refusal.CodeOf(err) != refusal.TooLarge {
			t.Errorf("got %v", err)
		}
	}
}

func TestBudgets(t *testing.T) {
	got, err := ExpandBudgets([]string{"*=0", " cal.* = 500", "s=10/60s"}, known)
	if err != nil || fmt.Sprint(got) != "[*=0 cal.*=500 s=10/1m]" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"s", "s=-1", "s=1.5", "s=1/", "s=0/1m", "s=1000001/1m", "s=1/1us", "mail=1", "=1"} {
		if _, err := ExpandBudgets([]string{text}, known); refusal.CodeOf(err) != refusal.InvalidRequest {
			t.Errorf("%s: got %v", text, err)
		}
	}
	if b := (Budget{Scope: "cal.*"}); !b.Counts("cal.read") || b.Counts("calc.run") {
		t.Error("a wildcard budget counts the wrong scopes")
	}
}
