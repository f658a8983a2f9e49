package jsonwalk

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

var samples = []string{
	``, ` 1 `, `1 2`, `{}{}`, `{"a":1,"a":2}`, `{"a":}`, `[1,]`, `"\ud800"`, "\"\xff\"", `"\x"`, `01`, `-`, `nul`,
	`{"a":[{"b":"\\"}]}`, "\ufeff{}", `[1`, "\"\n\"", `truex`, "[1]\x00", `{,}`, `{1:2}`, `[}`,
	`[-0.5e+10, 0, 12E-3, true, false, null, [], {}]`,
	"{ \"a long key\" :\t\"a line\\n\\t\\\"quoted\\\" \\u00e9\\/\\\\\" ,\r\n\"b\": [ {\"c\": \"é\"} ] }",
}

// descend moves through every value by visiting it, and writes what it sees.
func descend(c *Cursor, seen *strings.Builder) {
	switch {
	case c.IsObject():
		c.Object(func(key Value) {
			fmt.Fprintf(seen, "%q:", key.Unquote())
			descend(c, seen)
		})
	case c.IsList():
		c.List(func() { descend(c, seen) })
	default:
		fmt.Fprintf(seen, "%s,", c.Value())
	}
}

// walk is descend for a value that has been checked.
func walk(v Value, seen *strings.Builder) {
	for key, value := range v.Members() {
		fmt.Fprintf(seen, "%q:", key)
		walk(value, seen)
	}
	for item := range v.Items() {
		walk(item, seen)
	}
	if !v.IsObject() && !v.IsList() {
		fmt.Fprintf(seen, "%s,", v)
	}
}

func agreeOn(t *testing.T, text []byte) {
	t.Helper()
	var visited, walked strings.Builder
	_, parseErr := Parse(text, deepest)
	document, readErr := Read(text, deepest, func(c *Cursor) { descend(c, &visited) })
	if valid := json.Valid(text); (parseErr == nil) != valid || (readErr == nil) != valid {
		t.Fatalf("%q: valid is %v, but Parse gives %v, and Read %v", text, valid, parseErr, readErr)
	} else if !valid {
		return
	}
	walk(document.Value, &walked)
	if visited.String() != walked.String() {
		t.Fatalf("%q: a Cursor sees %s, and a Value %s", text, &visited, &walked)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range samples {
		f.Add([]byte(text))
	}
	f.Fuzz(agreeOn)
}

func TestParseAgreesWithTheStandardLibraryOnEveryChangeOfOneByte(t *testing.T) {
	for _, text := range samples {
		for i := range len(text) {
			agreeOn(t, []byte(text[:i]))
			agreeOn(t, []byte(text[:i]+text[i+1:]))
			for c := range 256 {
				agreeOn(t, []byte(text[:i]+string([]byte{byte(c)})+text[i+1:]))
			}
		}
	}
}

func TestParseAgreesWithTheStandardLibraryWhereverAnEscapeFalls(t *testing.T) {
	parts := []string{"a", "text ", `\`, `\\`, `\"`, `"`, `\u`, `\u00e9`, "0f", `\n`, "é", "\t", `","`}
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		text := `["`
		for range random.IntN(12) {
			text += parts[random.IntN(len(parts))]
		}
		agreeOn(t, []byte(text+`"]`))
	}
}

func TestDepthIsBounded(t *testing.T) {
	for depth, want := range map[int]error{8: nil, 9: ErrTooDeep, 1 << 20: ErrTooDeep} {
		if _, err := Parse([]byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)), 8); !errors.Is(err, want) {
			t.Errorf("%d deep: %v", depth, err)
		}
	}
}

func TestADocumentHasAllItsMembersHoweverMany(t *testing.T) {
	for _, count := range []int{1, maxKept - 1, maxKept, maxKept + 1} {
		text := "{" + strings.Repeat(`"k":{"inner":1},`, count-1) + `"last":[2]}`
		document, err := Read([]byte(text), 2, nil)
		got := ""
		for key, value := range document.Members {
			got += fmt.Sprintf("%q:%s,", key, value)
		}
		if err != nil || got != text[1:len(text)-1]+"," {
			t.Errorf("%d members: %v, %.60s", count, err, got)
		}
	}
}
