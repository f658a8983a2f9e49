// Package textfile reads text as people save it. A byte order mark, which
// Notepad and PowerShell write, is dropped, and UTF-16 that has one becomes
// UTF-8. All other bytes stay as they are.
package textfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns the text in r.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Decode returns the text in data.
func Decode(data []byte) []byte {
	// Neither transformer fails: the one for UTF-16 replaces what it cannot read.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// Read returns the text in a file.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return Decode(data), err
}
