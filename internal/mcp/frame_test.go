package mcp_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/mcp"
)

func TestEventsHoweverTheyAreDivided(t *testing.T) {
	const (
		stream = "\ufeff: alive\n\nid: 1\ndata\n\nevent: message\ndata:{\ndata:  }\n\n\ndata: cut short\n"
		want   = ": alive\n\nid: 1\ndata: \n\nevent: message\ndata: {\ndata:  }\n\n"
	)
	for _, ending := range []string{"\n", "\r", "\r\n"} {
		text := strings.ReplaceAll(stream, "\n", ending)
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			events := mcp.NewEvents(r)
			got := must.Get(io.ReadAll(&mcp.Reader{Next: func() ([]byte, error) {
				e, err := events.Next()
				if err != nil {
					return nil, err
				}
				return e.Bytes(), nil
			}}))
			equal(t, "events", string(got), want)
		}
	}
}

func TestAMessagePastTheLimit(t *testing.T) {
	long := `{"id":7,"a":"` + strings.Repeat("x", mcp.MaxMessage) + "\"}\n"
	_, err := mcp.NewEvents(strings.NewReader(long)).Next()
	equal(t, "an event", err, mcp.ErrTooLong)

	lines := bufio.NewReader(io.MultiReader(strings.NewReader(long), strings.NewReader("{}")))
	start, err := mcp.ReadLine(lines)
	m, _ := mcp.Parse(start[:100])
	equal(t, "a line", []any{string(m.ID), err}, []any{"7", mcp.ErrTooLong})
	equal(t, "the next line", string(must.Get(mcp.ReadLine(lines))), "{}")
}

func TestAnObjectIsDividedAsEncodingJSONDividesIt(t *testing.T) {
	texts := rapid.StringOfN(rapid.SampledFrom([]rune("\"\\{}[],: \naé")), 0, 6, -1)
	var values *rapid.Generator[any]
	objects := rapid.MapOfN(texts, rapid.Deferred(func() *rapid.Generator[any] { return values }), 0, 3)
	values = rapid.OneOf(texts.AsAny(), rapid.Float64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil), rapid.SliceOfN(texts, 0, 2).AsAny(), objects.AsAny())
	rapid.Check(t, func(r *rapid.T) {
		text := must.Get(json.MarshalIndent(objects.Draw(r, "object"), "", "\t"))
		if rapid.Bool().Draw(r, "on one line") {
			text = mcp.Line(text)
		}
		got := map[string]json.RawMessage{}
		for _, m := range mcp.ParseObject(text) {
			got[m.Key] = m.Value
		}
		equal(t, string(text), got, decode[map[string]json.RawMessage](t, string(text)))
		// Whatever is made of a text that is cut short can be written again.
		m, _ := mcp.Parse(text[:rapid.IntRange(0, len(text)).Draw(r, "cut")])
		equal(t, "valid", json.Valid(m.JSON()), true)
	})
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.400s, want %.400s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %.400s", err, text)
	}
	return v
}
