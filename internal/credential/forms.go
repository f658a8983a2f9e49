package credential

import (
	"encoding/base64"
	"fmt"
	"html"
	"strings"
	"unicode/utf16"
)

// minFragment is the shortest part of a secret that is worth masking alone.
// A shorter one would turn up in other data by chance.
const minFragment = 8

// echoes lists the ways in which a server may write a secret back.
func echoes(secret string) []string {
	forms := []string{secret, html.EscapeString(secret)}
	// Encoders differ in what they leave alone, and in the case of their hex digits.
	for _, spared := range []string{"", "/", "!'()*", "$&+=:@"} {
		for _, format := range []string{"%%%02X", "%%%02x"} {
			text := percentEncode(secret, spared, format)
			forms = append(forms, text, strings.ReplaceAll(text, "%20", "+"))
		}
	}
	for _, escaped := range []string{"", "<>&", "<>&='", "<>&+'"} {
		for _, format := range []string{`\u%04x`, `\u%04X`} {
			for _, ascii := range []bool{false, true} {
				text := jsonEncode(secret, escaped, format, ascii)
				for _, text := range []string{text, strings.ReplaceAll(text, "/", `\/`)} {
					// A tool's result is often JSON that is itself a text in a JSON message.
					forms = append(forms, text)
					if text != secret {
						again := jsonEncode(text, escaped, format, ascii)
						forms = append(forms, again, strings.ReplaceAll(again, "/", `\/`))
					}
				}
			}
		}
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, base64Echoes(secret, encoding)...)
	}
	return forms
}

// base64Echoes returns the characters that the secret alone determines, at each
// of the three offsets that it may have within a longer encoded text.
func base64Echoes(secret string, encoding *base64.Encoding) []string {
	var forms []string
	for offset := range 3 {
		text := encoding.EncodeToString([]byte("\x00\x00"[:offset] + secret))
		start := (offset*8 + 5) / 6
		end := (offset + len(secret)) * 8 / 6
		if end-start >= minFragment {
			forms = append(forms, text[start:end])
		}
	}
	return forms
}

func percentEncode(text, spared, format string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("-._~"+spared, c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, format, c)
		}
	}
	return b.String()
}

// shortEscaped are the control characters that JSON writes as a backslash and a letter.
const shortEscaped = "\b\f\n\r\t"

func jsonEncode(text, escaped, format string, ascii bool) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case strings.ContainsRune(shortEscaped, r):
			b.WriteString(`\` + string("bfnrt"[strings.IndexRune(shortEscaped, r)]))
		case r < ' ' || strings.ContainsRune(escaped, r) || ascii && r > '~':
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&b, format, unit)
			}
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
