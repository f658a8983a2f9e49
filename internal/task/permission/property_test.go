package permission

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Few pieces, and each one special to some pattern, so that random permissions often relate.
var (
	texts = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "1", "0", ".", "..", "/", `\`, ",", " ", "*", "|"}), 0, 3),
		func(pieces []string) string { return strings.Join(pieces, "") })
	numbers = rapid.StringMatching(`[019]{1,2}(\.[019]{1,2})?`)
)

// near draws a text that starts with, ends with or equals the given one, or a number.
func near(t *rapid.T, text string) string {
	more := texts.Draw(t, "more")
	return rapid.SampledFrom([]string{text + more, more + text, text, numbers.Draw(t, "number")}).Draw(t, "near")
}

// kin draws a permission that p is likely, but not certain, to cover.
func kin(t *rapid.T, p Permission) Permission {
	var limits []string
	for _, field := range []string{"f", "g"} {
		outer, limited := p.pattern(field)
		if !limited && rapid.Bool().Draw(t, "free") {
			continue
		}
		op := rapid.SampledFrom([]Op{outer.Op, outer.Op, Exact, Prefix, Suffix, AtMost}).Draw(t, "op")
		limits = append(limits, Pattern{field, op, near(t, outer.Text)}.String())
	}
	q, err := Parse("s:" + strings.Join(limits, ","))
	if err != nil {
		return p
	}
	return q
}

// holds tries a property on seeded examples, and fails if too few of them test it.
func holds(t *testing.T, property func(*rapid.T) (tested, ok bool, example any)) {
	t.Helper()
	type result struct {
		tested, ok bool
		example    any
	}
	results := rapid.Custom(func(t *rapid.T) (r result) {
		r.tested, r.ok, r.example = property(t)
		return r
	})
	tested := 0
	for seed := range 25_000 {
		if r := results.Example(seed); r.tested {
			if tested++; !r.ok {
				t.Fatalf("seed %d: %q", seed, r.example)
			}
		}
	}
	if tested < 300 {
		t.Errorf("only %d examples tested the property", tested)
	}
}

var anything = Permission{Scope: "s"}

func differ(p, q Permission) bool { return p.String() != q.String() && len(p.Patterns) > 0 }

func TestCoveringImpliesMatching(t *testing.T) {
	holds(t, func(t *rapid.T) (bool, bool, any) {
		p := kin(t, anything)
		q := kin(t, p)
		var fields Fields
		for _, pattern := range q.Patterns {
			fields = append(fields, Text(pattern.Field, near(t, pattern.Text)))
		}
		return differ(p, q) && p.Covers(q) && Set{q}.Matches("s", fields), Set{p}.Matches("s", fields), []any{p, q, Needed("s", fields, func(string) bool { return true })}
	})
}

func TestCoveringIsTransitive(t *testing.T) {
	holds(t, func(t *rapid.T) (bool, bool, any) {
		p := kin(t, anything)
		q := kin(t, p)
		r := kin(t, q)
		return differ(p, q) && p.Covers(q) && q.Covers(r), p.Covers(r), Set{p, q, r}
	})
}

func TestParseReadsWhatStringWrites(t *testing.T) {
	holds(t, func(t *rapid.T) (bool, bool, any) {
		pattern := Pattern{"f", rapid.SampledFrom([]Op{Exact, Prefix, Suffix}).Draw(t, "op"), texts.Draw(t, "text") + "x"}
		p := Permission{"s", []Pattern{pattern}}
		q, err := Parse(p.String())
		return !climbs(pattern.Text), err == nil && reflect.DeepEqual(p, q) && p.Covers(q), p
	})
}

func TestTheNeededPermissionAdmitsTheRequest(t *testing.T) {
	holds(t, func(t *rapid.T) (bool, bool, any) {
		fields := Fields{Text("f", rapid.SliceOfN(texts, 0, 2).Draw(t, "f")...), Text("g", rapid.SliceOfN(texts, 0, 2).Draw(t, "g")...)}
		needed := Needed("s", fields, func(string) bool { return true })
		s, err := Expand([]string{needed}, known)
		return true, err == nil && s.Matches("s", fields), needed
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"*", "s", "cal.*:calendar=a|b", `s:f=*\,x,g<=01.50`, `s:f=/a/..*,g=\\`, "s:f=,g=*", "s:f=a\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Expand([]string{text}, known)
		if err != nil {
			return
		}
		again, err := ParseSet(s.Strings())
		if err != nil || !reflect.DeepEqual(s, again) || !s.Within(again) {
			t.Fatalf("%q expands to %v, which reads back as %v, %v", text, s, again, err)
		}
	})
}
