// Package refang reads addresses that a report has "defanged", so that nobody clicks them.
package refang

import (
	"regexp"
	"strings"
)

var (
	marks = strings.NewReplacer("[.]", ".", "(.)", ".", "[dot]", ".", "[:]", ":", "[://]", "://")
	hxxp  = regexp.MustCompile(`(?i)^hxxp(s?://)`)
)

// Address turns hxxps://example[.]com into https://example.com.
func Address(text string) string { return hxxp.ReplaceAllString(marks.Replace(text), "http$1") }
