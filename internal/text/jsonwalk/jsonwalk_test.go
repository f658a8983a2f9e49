package jsonwalk

import (
	"fmt"
	"testing"
)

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
