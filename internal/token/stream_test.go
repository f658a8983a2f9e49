package token

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestTokensAreBlankedHoweverAStreamDividesThem(t *testing.T) {
	key := NewKey()
	text := "zz" + key + key + " zt_short z"
	want := strings.ReplaceAll(text, key[3:], strings.Repeat("*", len(key)-3))
	for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		found := false
		r := &BlankReader{ReadCloser: io.NopCloser(source), Found: func() { found = true }}
		if err := iotest.TestReader(r, []byte(want)); err != nil || !found {
			t.Errorf("%v, found %v", err, found)
		}
	}
}
