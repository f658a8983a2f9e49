package evidence

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/task/attest"
)

var (
	requestLine = regexp.MustCompile(`^(\S+) (\S+) HTTP/[0-9.]+$|^([A-Z]+) (/\S*|https?://\S+)$`)
	headerLine  = regexp.MustCompile(`^(:?[A-Za-z0-9_-]+):[ \t]*(.*)$`)
)

// ParseReceipt reads a request's line and headers as its receiver logged them, or finds them
// in one record of a log, such as a line of JSON. It checks the signature if there is one: see
// [Receipt.Signed]. A receipt of any age passes. A rejection is an [*Error].
func ParseReceipt(text string, keys Keys) (*Receipt, error) {
	if len(text) > 2*maxHeaders {
		return nil, reject(tooLarge, 0,
			"a receipt is limited to %d KiB: give one request's line and headers, without its body", 2*maxHeaders>>10)
	}
	text = attest.Tidy(text)
	in := readHeaders(text)
	if len(in.header.Values(attest.Attribution)) == 0 {
		in = readLogLine(text)
	}
	in.host = in.authority()
	return verifyReceipt(in, keys, time.Time{})
}

// readHeaders reads a request that has a line for each header.
func readHeaders(text string) request {
	h := http.Header{}
	var method, target string
	for _, line := range unfold(text) {
		if m := headerLine.FindStringSubmatch(line); m != nil {
			h.Add(m[1], m[2])
		} else if m := requestLine.FindStringSubmatch(line); m != nil && method == "" {
			method = m[1] + m[3]
			target = m[2] + m[4]
		} else if strings.HasPrefix(line, `principal="`) {
			h.Add(attest.Attribution, line)
		}
	}
	return request{
		method: cmp.Or(method, h.Get(":method")), host: cmp.Or(h.Get(":authority"), h.Get("Host")),
		target: cmp.Or(target, h.Get(":path")), header: h,
	}
}

// unfold returns the lines without the marks of quoted mail or
// of curl -v, and with each folded header on one line.
func unfold(text string) []string {
	var lines []string
	var folded strings.Builder
	for line := range strings.Lines(text) {
		bare := strings.TrimSpace(strings.TrimLeft(line, "<> \t"))
		if indented := line[0] == ' ' || line[0] == '\t'; indented && !headerLine.MatchString(bare) {
			folded.WriteString(" " + bare)
			continue
		}
		lines = append(lines, strings.TrimSpace(folded.String()))
		folded.Reset()
		folded.WriteString(bare)
	}
	return append(lines, strings.TrimSpace(folded.String()))
}
