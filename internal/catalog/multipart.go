package catalog

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
)

// plainDisposition matches a part's Content-Disposition as browsers and SDKs write it. Servers agree on no other.
var plainDisposition = regexp.MustCompile(`^form-data; ?name="?([^"\\;%\s]+)"?(; ?filename="?[^"]*"?)?$`)

// multipartForm returns the parts that bear on some fields, as a form in URL encoding.
func multipartForm(h http.Header, body []byte, fields []selector) (string, *refusal.Error) {
	unclear := ambiguous("servers differ on how to read this multipart body: " +
		"send plain parts with CRLF line endings, and its boundary nowhere else")
	_, parameters, _ := mime.ParseMediaType(h.Get("Content-Type"))
	boundary := parameters["boundary"]
	if len(parameters) != 1 || strings.Count(strings.ToLower(h.Get("Content-Type")), "boundary=") != 1 {
		return "", unclear
	}
	var form []string
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for count := 0; ; count++ {
		part, err := parts.NextRawPart()
		// A boundary that began no part here might begin one at a more forgiving server.
		if err == io.EOF && bytes.Count(body, []byte("--"+boundary)) == count+1 { // A wrapped EOF is a cut body.
			return strings.Join(form, "&"), nil
		} else if err != nil {
			return "", unclear
		}
		disposition := plainDisposition.FindStringSubmatch(strings.Join(part.Header["Content-Disposition"], ", "))
		if disposition == nil {
			return "", unclear
		}
		name := disposition[1]
		if !slices.ContainsFunc(fields, func(s selector) bool { return s.kinship(name) != unrelated }) {
			continue
		}
		value, err := io.ReadAll(part)
		if err != nil || disposition[2] != "" || !plainPart(http.Header(part.Header)) {
			return "", unclear
		}
		form = append(form, url.QueryEscape(name)+"="+url.QueryEscape(string(value)))
	}
}

// plainPart reports whether a part's bytes are its text.
func plainPart(h http.Header) bool {
	_, parameters, _ := mime.ParseMediaType(h.Get("Content-Type"))
	return slices.Contains([]string{"", "utf-8"}, strings.ToLower(parameters["charset"])) &&
		slices.Contains([]string{"", "8bit", "binary"}, strings.ToLower(h.Get("Content-Transfer-Encoding")))
}
