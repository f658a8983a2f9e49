package jsonwalk

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestParseAgreesWithTheStandardLibrary(t *testing.T) {
	for _, text := range []string{
		``, ` 1 `, `1 2`, `{}{}`, `{"a":1,"a":2}`, `{"a":}`, `[1,]`, `"\ud800"`, "\"\xff\"", `"\x"`, `01`, `-`, `nul`,
		`{"a":[{"b":"\\"}]}`, "\ufeff{}", `[1`, "\"\n\"", `truex`,
	} {
		if _, err := Parse([]byte(text), 8); (err == nil) != json.Valid([]byte(text)) {
			t.Errorf("%q: %v", text, err)
		}
	}
	for depth, want := range map[int]error{8: nil, 9: ErrTooDeep} {
		if _, err := Parse([]byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)), 8); !errors.Is(err, want) {
			t.Errorf("%d deep: %v", depth, err)
		}
	}
}

func TestMembersKeepTheirTextAndOrder(t *testing.T) {
	for text, want := range map[string]string{
		`{ "b" : 1.50 , "\u0061":["]",{}],"b":"\\\"}\\"}`: `b=1.50 a=["]",{}] b="\\\"}\\" `,
		`{"result":{"x":NaN},"id":7}`:                     `result={"x":NaN} id=7 `,
		`{"id":7,"result":"cut sh`:                        `id=7 `,
		`["a",1]`:                                         ``,
	} {
		got := ""
		for key, value := range Value(text).Members() {
			got += fmt.Sprintf("%s=%s ", key, value)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestRepeatedKey(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":"a","b":{"a":1},"c":["a","a"]}`: "",
		`[{"a":1},{"a":1}]`:                   "",
		`{"a":{"b":1},"\u0061":2}`:            "a",
		`{"a":{"b":1,"b":2}}`:                 "b",
		`{"a":{"b":{"c":1,"c":2}}}`:           "",
	} {
		if got, _ := Value(text).RepeatedKey(2); got.Key != want {
			t.Errorf("%s: got %q, want %q", text, got.Key, want)
		}
	}
}

func TestTextSaysWhetherItIsExact(t *testing.T) {
	for text, want := range map[string]bool{
		`"\ud83d\ude00"`: true, `"\ufffd"`: true, `"\\ud800"`: true, `"\ud800"`: false, "\"\xff\"": false, `1`: false,
	} {
		if _, exact := Value(text).Text(); exact != want {
			t.Errorf("%s: exact is %v", text, exact)
		}
	}
}
