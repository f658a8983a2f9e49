package view

import (
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/zanjir/zanjir"
)

// Tokens words a count of tokens, or returns "" if no model call gave one.
// A partial count is a lower bound, and a missing one is never shown as zero.
func Tokens(u zanjir.Usage) string {
	if u == (zanjir.Usage{}) {
		return ""
	}
	var parts []string
	for _, side := range []struct {
		count uint64
		word  string
	}{{u.InputTokens, " in"}, {u.OutputTokens, " out"}} {
		text := humanize.Comma(int64(min(side.count, 1<<62))) + side.word
		switch {
		case !u.Partial:
			parts = append(parts, text)
		case side.count > 0:
			parts = append(parts, "at least "+text)
		default:
			parts = append(parts, "an unknown number"+side.word)
		}
	}
	return strings.Join(parts, ", ")
}
