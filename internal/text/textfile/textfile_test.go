package textfile

import (
	"io"
	"strings"
	"testing"
)

func TestMarksAreUndone(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "é": "é", "\ufeffé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", "caf\xe9": "caf\xe9",
	} {
		streamed, err := io.ReadAll(NewReader(strings.NewReader(saved)))
		if whole := Decode([]byte(saved)); err != nil || string(whole) != want || string(streamed) != want {
			t.Errorf("%q: got %q and %q, %v", saved, whole, streamed, err)
		}
	}
}
