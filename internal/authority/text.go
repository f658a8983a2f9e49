package authority

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/token"
)

// Bounds on recorded text, in bytes.
const (
	maxName  = 256
	maxProse = 2048
	// A longer value is recorded by its start and its hash, unless the grant tests it.
	maxValue = 256
	// maxDeniedValues is how many of a field's values a denial records.
	maxDeniedValues = 32
	// maxRecorded bounds all the values of one allowed action together.
	maxRecorded = 512 << 10
)

// clean makes text fit to record: UTF-8, and without keys or tokens.
func clean(text string) string { return token.Mask(strings.ToValidUTF8(text, "\ufffd")) }

// clip is clean for text that may be cut short.
func clip(text string, limit int) string {
	text = clean(text)
	if len(text) > limit {
		return prefix(text, limit) + "…"
	}
	return text
}

func prefix(text string, limit int) string {
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return strings.Clone(text[:limit])
}

// accept is clean for text that a caller chose, and so can be told to shorten.
func accept(what, text string, limit int) (string, error) {
	if len(text) > limit {
		return "", refusal.New(refusal.TooLarge, "%s is limited to %d bytes, and this one has %d", what, limit, len(text))
	}
	return clean(strings.TrimSpace(text)), nil
}

// require is accept for text that must be there.
func require(what, text string, limit int) (string, error) {
	text, err := accept(what, text, limit)
	if err == nil && text == "" {
		err = refusal.New(refusal.InvalidRequest, "%s is required", what)
	}
	return text, err
}

// screen refuses fields that the record could not hold as they were judged.
func screen(fields permission.Fields) *refusal.Error {
	if fields.Combinations() > permission.MaxCombinations {
		return refusal.New(refusal.TooLarge, "the limit is %d combinations of field values in one request: split it", permission.MaxCombinations)
	}
	for _, f := range fields {
		for _, v := range f.Values {
			if token.In(v.Text) {
				return refusal.New(refusal.TokenLeak, "the field %s holds a zanjir token or key, which must not go upstream", f.Name)
			} else if !utf8.ValidString(v.Text) {
				return refusal.New(refusal.AmbiguousRequest, "the field %s is not UTF-8", f.Name)
			}
		}
	}
	return nil
}

// condense returns fields as they are recorded: clean, and with each value
// longer than its field's limit replaced by its start, length and hash. It also
// returns the bytes that are left.
func condense(fields permission.Fields, limit func(field string) int) (permission.Fields, int) {
	out := fields
	size := 0
	copied := false
	for i, f := range fields {
		for j, v := range f.Values {
			text := clean(v.Text)
			recorded := permission.Value{Text: text, Absent: v.Absent}
			if len(text) > maxValue && len(text) > limit(f.Name) {
				recorded = permission.Value{Text: prefix(text, 64), Length: uint64(len(v.Text)), SHA256: task.HashOf(v.Text).String()}
			}
			size += len(recorded.Text)
			if recorded == v {
				continue
			}
			if !copied {
				out = cloneFields(fields, permission.MaxCombinations)
				copied = true
			}
			out[i].Values[j] = recorded
		}
	}
	return out, size
}

// cloneFields copies the first most values of each field.
func cloneFields(fields permission.Fields, most int) permission.Fields {
	out := slices.Clone(fields)
	for i, f := range out {
		out[i].Values = slices.Clone(f.Values[:min(len(f.Values), most)])
	}
	return out
}
