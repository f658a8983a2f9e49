package evidence

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir/internal/task/attest"
)

// These find a receipt's parts wherever they stand in a log's own format.
var (
	escaped = regexp.MustCompile(`\\+(?:u00[0-7][0-9A-Fa-f]|x[0-9A-Fa-f]{2}|["/nr])|&quot;|&#34;`)

	loggedAttribution = regexp.MustCompile(
		`\bprincipal="[^"]*"(?:, ?(?:(?:task|step|scope|action)="[^"]*"|seq=\d+|(?:head|salt|body)=:[^:]*:|streamed))+`)
	loggedInput     = regexp.MustCompile(`\bzanjir=\([^)]*\)(?:;\w+=(?:"[^"]*"|\d+))*`)
	loggedSignature = regexp.MustCompile(`\bzanjir=:[^:]*:`)
	loggedRequest   = regexp.MustCompile(`\b([A-Z]+) (/\S*|https?://\S+) HTTP/[0-9]`)

	loggedMethod = loggedField(`(?:request[-_]?)?method`)
	loggedHost   = loggedField(`(?:http_|request[-_]?)?host|authority`)
	loggedTarget = loggedField(`(?:request[-_]?)?ur[il]`)
	loggedPath   = loggedField(`(?:request[-_]?)?path`)
	loggedQuery  = loggedField(`query(?:[-_]?string)?|args`)
)

// loggedField matches the value of NAME=VALUE, NAME: VALUE or "NAME":["VALUE"].
func loggedField(names string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|[\s"'{,.:])(?:` + names + `)["']?[ \t]*[:=][ \t\[]*(?:"([^"\s]*)"|([^\s"',]+))`)
}

func fieldIn(text string, field *regexp.Regexp) string {
	if m := field.FindStringSubmatch(text); m != nil {
		return m[1] + m[2]
	}
	return ""
}

// readLogLine finds a request in a line of JSON, of an access log, or of any log that stamps its lines.
func readLogLine(text string) request {
	text = escaped.ReplaceAllStringFunc(text, unescape)
	r := request{header: http.Header{}, host: fieldIn(text, loggedHost)}
	if m := loggedRequest.FindStringSubmatch(text); m != nil {
		r.method = m[1]
		r.target = m[2]
	} else {
		r.method = fieldIn(text, loggedMethod)
		r.target = targetIn(text)
	}
	// A log may repeat a header. Two that differ are refused later.
	r.header[attest.Attribution] = slices.Compact(loggedAttribution.FindAllString(text, -1))
	input := loggedInput.FindString(text)
	signature := loggedSignature.FindString(text)
	// A log that lacks any part that the signature covers still serves for an unsigned check.
	if input != "" && signature != "" && r.method != "" && r.target != "" && r.authority() != "" {
		r.header.Set(attest.Standard.Input, input)
		r.header.Set(attest.Standard.Signature, signature)
	}
	return r
}

func targetIn(text string) string {
	target := fieldIn(text, loggedTarget)
	if target == "" {
		target = fieldIn(text, loggedPath)
	}
	query := strings.TrimPrefix(fieldIn(text, loggedQuery), "?")
	if target != "" && query != "" && query != "-" && !strings.Contains(target, "?") {
		return target + "?" + query
	}
	return target
}

// unescape undoes one match of escaped, however many times its backslash was escaped in turn.
func unescape(match string) string {
	switch code := strings.TrimLeft(match, `\`); code[0] {
	case '&':
		return `"`
	case 'n', 'r':
		return "\n"
	case 'u', 'x':
		n, _ := strconv.ParseUint(code[1:], 16, 8)
		return string([]byte{byte(n)})
	default:
		return code
	}
}
