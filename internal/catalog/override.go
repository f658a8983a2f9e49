package catalog

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
)

// overrideHeaders make some servers act on another method or path than the request's own.
var overrideHeaders = []string{"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-URL", "X-Rewrite-URL"}

func checkOverrides(r *http.Request) *refusal.Error {
	for name := range r.Header {
		for _, override := range overrideHeaders {
			// CGI and its heirs read an underscore as a hyphen.
			if len(name) == len(override) && strings.EqualFold(strings.ReplaceAll(name, "_", "-"), override) {
				return ambiguous("the header %s makes some servers act on another method or path: leave it out, and send the request that you mean", override)
			}
		}
	}
	return watch{override: true}.form(r.URL.RawQuery)
}

// A watch lists the names that must not be in a query or a body.
type watch struct {
	// override stands for the parameters that replace the method.
	override bool
	// fields are those that the query has given already.
	fields []*selector
	// upload stands for the parts that an upload to a model may not have.
	upload bool
}

func (w watch) name(name string) *refusal.Error {
	if w.override && overridesMethod(name) {
		return ambiguous("a parameter such as _method makes some servers act on another method: leave it out, and use the method that you mean")
	}
	for _, s := range w.fields {
		if s.kinship(name) != unrelated {
			return inBoth(s)
		}
	}
	if w.upload {
		return checkUploadedName(name)
	}
	return nil
}

// overridesMethod allows for PHP, which reads .method and " _method" as _method.
func overridesMethod(name string) bool {
	name = strings.TrimLeft(name, " ")
	if end := strings.IndexAny(name, "[\x00"); end >= 0 {
		name = name[:end]
	}
	return strings.EqualFold(name, "_method") || strings.EqualFold(name, ".method") || strings.EqualFold(name, "$httpMethod")
}

func (w watch) form(form string) *refusal.Error {
	for name := range formNames(form) {
		if refused := w.name(name); refused != nil {
			return refused
		}
	}
	return nil
}

const (
	// maxPeek bounds a form that is searched before the decision. A longer one
	// is searched as it streams.
	maxPeek = 1 << 20
	// maxName bounds a name that is searched for in a stream, with what leads up to it.
	maxName = 512
)

// watchForm searches a form whose fields are not read. A server may take a body
// without a type for a form too.
func (c *Catalog) watchForm(r *http.Request, m medium, w watch) *refusal.Error {
	if m != formMedium && m != multipartMedium && m != untyped || !w.override && !w.upload && len(w.fields) == 0 {
		return nil
	}
	g := &guard{watch: w, multipart: m == multipartMedium, tail: []byte("&")}
	switch {
	case codingOf(r) != "" && m != untyped:
		body, refused := c.readBody(r)
		if refused != nil {
			return refused
		}
		return g.search(body)
	case r.ContentLength > maxPeek || r.ContentLength < 0 && m == untyped:
	default:
		start, err := peek(r, maxPeek+1)
		if refused := g.search(start); refused != nil || err == nil && len(start) <= maxPeek {
			return refused
		}
		g.tail = []byte("&")
	}
	g.ReadCloser = r.Body
	r.Body = g
	return nil
}

// A guard breaks off a streaming form before the value of a watched name, so
// the upstream never has the whole request.
type guard struct {
	io.ReadCloser
	watch     watch
	multipart bool
	// tail is the end of what has passed, where a name may have begun.
	tail    []byte
	refused *refusal.Error
}

func (g *guard) Read(p []byte) (n int, err error) {
	if g.refused == nil {
		n, err = g.ReadCloser.Read(p)
		g.refused = g.search(p[:n])
	}
	if g.refused != nil {
		return 0, g.refused
	}
	return n, err
}

func (g *guard) search(next []byte) *refusal.Error {
	text := append(g.tail, next...)
	find := g.searchPairs
	if g.multipart {
		find = g.searchParts
	}
	refused := find(text)
	g.tail = append(text[:0], text[max(0, len(text)-maxName):]...)
	return refused
}

// searchPairs looks back from each = for the start of its name.
func (g *guard) searchPairs(text []byte) *refusal.Error {
	for {
		before, after, found := bytes.Cut(text, []byte("="))
		if !found {
			return nil
		}
		before = before[max(0, len(before)-maxName):]
		if i := bytes.LastIndexAny(before, "&;"); i >= 0 {
			if refused := g.watch.name(formName(string(before[i+1:]))); refused != nil {
				return refused
			}
		}
		text = after
	}
}

var partName = regexp.MustCompile(`(?i)^content-disposition:(?:[^\n]|\n[ \t])*?[;\s]name(?:\*0?\*?)?\s*=\s*(?:[\w-]*'[\w-]*')?["']?([^"';\r\n]*)["';\r\n]`)

func (g *guard) searchParts(text []byte) *refusal.Error {
	for found := true; found; _, text, found = bytes.Cut(text, []byte("\n")) {
		if len(text) == 0 || text[0]|0x20 != 'c' {
			continue
		}
		if match := partName.FindSubmatch(text[:min(len(text), maxName)]); match != nil {
			if refused := g.watch.name(unescape(strings.ReplaceAll(string(match[1]), `\`, ""), nil)); refused != nil {
				return refused
			}
		}
	}
	return nil
}
