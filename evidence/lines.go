package evidence

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/task/attest"
)

const (
	maxLine   = 8 << 20
	maxBundle = 64 << 30
	// maxBlank bounds a run of empty lines, which mail may add.
	maxBlank = 100
)

// lines reads a bundle's lines, however they end.
type lines struct {
	scanner *bufio.Scanner
	text    []byte
	number  int
	size    int64
	// version is the bundle's, once its first line has been read.
	version int64
	// open says that the file ends with this line, and with no line end.
	open bool
	err  error
	// searched keeps a long line that arrives in small pieces from being read again and again.
	searched int
	afterCR  bool

	again   bytes.Buffer
	encoder *json.Encoder
}

func newLines(r io.Reader) *lines {
	l := &lines{scanner: bufio.NewScanner(r)}
	l.scanner.Buffer(make([]byte, 64<<10), maxLine)
	l.scanner.Split(l.split)
	l.encoder = json.NewEncoder(&l.again)
	l.encoder.SetEscapeHTML(false)
	return l
}

// split ends a line at CR too. JSON holds neither byte in a string.
func (l *lines) split(data []byte, atEOF bool) (int, []byte, error) {
	if l.afterCR && len(data) > 0 {
		l.afterCR = false
		if data[0] == '\n' {
			advance, line, err := l.split(data[1:], atEOF)
			return advance + 1, line, err
		}
	}
	if i := bytes.IndexAny(data[l.searched:], "\r\n"); i >= 0 {
		end := l.searched + i
		l.searched = 0
		l.afterCR = data[end] == '\r'
		return end + 1, data[:end], nil
	}
	l.open = atEOF && len(data) > 0
	if l.open {
		l.searched = 0
		return len(data), data, nil
	}
	l.searched = len(data)
	return 0, nil, nil
}

// next moves to the next line that is not empty. At the end, err says if anything went wrong.
func (l *lines) next() bool {
	for blank := 0; l.scanner.Scan(); blank++ {
		l.text = l.scanner.Bytes()
		l.number++
		l.size += int64(len(l.text))
		if l.size > maxBundle || blank > maxBlank {
			l.err = reject(tooLarge, 0, "a bundle is limited to %d GiB, and to %d empty lines in a row", maxBundle>>30, maxBlank)
			return false
		}
		if l.number == 1 {
			l.text = bytes.TrimPrefix(l.text, []byte("\ufeff"))
		}
		l.text = bytes.TrimSpace(l.text)
		if len(l.text) > 0 {
			return true
		}
	}
	l.err = l.scanner.Err()
	if errors.Is(l.err, bufio.ErrTooLong) {
		l.err = reject(tooLarge, 0, "line %d is longer than the limit of %d MiB", l.number+1, maxLine>>20)
	}
	return false
}

// decode reads the line into v, and makes sure that it says no more and no less
// than v does. Otherwise a repeated, unknown or oddly cased member could show a
// person one thing while another was verified.
func (l *lines) decode(v any) error {
	if err := json.Unmarshal(l.text, v); err != nil || !utf8.Valid(l.text) {
		return l.unreadable(err)
	}
	l.again.Reset()
	if err := l.encoder.Encode(v); err != nil || !sameJSON(l.text, bytes.TrimSpace(l.again.Bytes())) {
		return l.misshapen(v)
	}
	return nil
}

const upgrade = "upgrade to a newer zanjir, and if that says the same, the line was edited"

// misshapen explains a line that decodes into v, and is not what v encodes to.
func (l *lines) misshapen(v any) error {
	strict := json.NewDecoder(bytes.NewReader(l.text))
	strict.DisallowUnknownFields()
	// An earlier version gains no more members.
	if err := strict.Decode(v); err != nil && l.version == attest.Version {
		return reject(unknownVersion, 0, "line %d has an %.100s: %s",
			l.number, strings.TrimPrefix(err.Error(), "json: "), upgrade)
	}
	return reject(malformed, 0,
		"line %d has a member that is unknown, repeated, empty, missing or out of order: it was edited", l.number)
}

// sameJSON allows for other spacing and other escapes.
func sameJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x := json.NewDecoder(bytes.NewReader(a))
	y := json.NewDecoder(bytes.NewReader(b))
	x.UseNumber()
	y.UseNumber()
	for {
		s, errX := x.Token()
		t, errY := y.Token()
		if errX != nil || errY != nil || s != t {
			return errors.Is(errX, io.EOF) && errors.Is(errY, io.EOF)
		}
	}
}

// unreadable names the likely cause of a line that cannot be read.
func (l *lines) unreadable(cause error) error {
	const resend = "ask for it again as an attachment, in a zip file"
	err := json.NewDecoder(bytes.NewReader(l.text)).Decode(new(struct{}))
	switch unfinished := errors.Is(err, io.ErrUnexpectedEOF); {
	case unfinished && l.open:
		// A line that a failed read cut short is not the sender's doing.
		return cmp.Or(l.scanner.Err(), reject(cutOff, 0, "the file ends in the middle of line %d: %s", l.number, resend))
	case unfinished:
		return reject(malformed, 0, "line %d ends in the middle: line breaks were added, "+
			"as mail does to long lines and a formatter to JSON: %s", l.number, resend)
	case !utf8.Valid(l.text):
		return reject(malformed, 0,
			"line %d is not UTF-8: the file is compressed, or was saved in another encoding: unpack it, or %s",
			l.number, resend)
	case bytes.Contains(l.text, []byte("=E2=80=94")) || bytes.HasSuffix(l.text, []byte("=")):
		return reject(malformed, 0, "line %d is still in the encoding that mail gave it, with line breaks added: %s",
			l.number, resend)
	}
	return reject(malformed, 0, "line %d is not a line of a bundle: %.200v", l.number, cause)
}
