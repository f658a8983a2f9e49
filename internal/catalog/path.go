package catalog

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/refusal"
)

// maxDecodings is how often a chain of servers is taken to decode a path.
const maxDecodings = 3

// unescape decodes each valid %XX, but for the bytes that keep accepts, whose
// escapes it gives in upper case.
func unescape(text string, keep func(byte) bool) string {
	if !strings.Contains(text, "%") {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c != '%' {
			out = append(out, c)
			continue
		}
		if decoded, ok := escapeAt(text, i); ok {
			c = decoded
			i = i + 2
		}
		if keep != nil && keep(c) {
			const digits = "0123456789ABCDEF"
			out = append(out, '%', digits[c>>4], digits[c&15])
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

func escapeAt(text string, i int) (byte, bool) {
	var b [1]byte
	if i+3 > len(text) {
		return 0, false
	}
	_, err := hex.Decode(b[:], []byte(text[i+1:i+3]))
	return b[0], err == nil
}

// webPath decodes a path once. An encoded slash stays encoded, so that it cannot
// pass for a separator, and so does a percent sign, so that it cannot pass for that.
func webPath(raw string) string {
	return unescape(raw, func(c byte) bool { return c == '/' || c == '%' })
}

// checkPath refuses a path that servers resolve in different ways.
func checkPath(raw string) *refusal.Error {
	if raw[0] != '/' {
		return invalid("the path does not begin with /")
	}
	for i := range len(raw) {
		switch c := raw[i]; {
		case c <= ' ' || c == 0x7f || c == '#' || c == '?':
			return ambiguous("the path holds %q, where some servers end it: percent-encode it", c)
		case c == '%':
			if _, ok := escapeAt(raw, i); !ok {
				return invalid("the path has a %% that begins no escape: write it as %%25")
			}
		}
	}
	if once := unescape(raw, nil); !utf8.ValidString(once) || strings.IndexByte(once, 0) >= 0 {
		return ambiguous("the path holds a NUL or bytes that are not UTF-8, which servers read in different ways: encode it as UTF-8")
	}
	path := flatten(raw)
	if !strings.Contains(path, "/.") {
		return nil
	}
	for segment := range strings.SplitSeq(path, "/") {
		if name := strings.TrimRightFunc(withoutParameters(segment), ignorable); name == "." || name == ".." {
			return ambiguous("the path has a . or .. segment, which servers resolve in different ways: send the path that it stands for")
		}
	}
	return nil
}

func ignorable(r rune) bool { return r <= ' ' }

// flatten reads a path as the most forgiving server does: decoded again and
// again, with encoded slashes and backslashes as separators.
func flatten(raw string) string {
	for range maxDecodings {
		raw = unescape(raw, nil)
	}
	return strings.ReplaceAll(raw, `\`, "/")
}

func withoutParameters(segment string) string {
	name, _, _ := strings.Cut(segment, ";")
	return name
}

// segments appends each segment of a path to out, decoded as unescape does.
func segments(out []string, raw string, keep func(byte) bool) []string {
	for raw != "" {
		raw = raw[1:]
		end := strings.IndexByte(raw, '/')
		if end < 0 {
			end = len(raw)
		}
		out = append(out, unescape(raw[:end], keep))
		raw = raw[end:]
	}
	return out
}

// loosen appends the segments to out as a forgiving server compares them: in
// one letter case, and without parameters, padding or empty segments.
func loosen(out, segments []string) []string {
	for _, segment := range segments {
		segment = looseSegment(segment)
		if segment != "" {
			out = append(out, segment)
		}
	}
	return out
}

func looseSegment(segment string) string {
	for i := range len(segment) {
		if c := segment[i]; c <= ' ' || c == ';' || 'A' <= c && c <= 'Z' || c > '~' || c == '.' && i == len(segment)-1 {
			segment = strings.TrimLeftFunc(withoutParameters(segment), ignorable)
			return foldCase(strings.TrimRightFunc(segment, func(r rune) bool { return ignorable(r) || r == '.' }))
		}
	}
	return segment
}

// foldCase goes through upper case so that ſ, ı and the Kelvin sign meet s, i and k.
func foldCase(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}
