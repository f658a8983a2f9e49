package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// readFields adds the fields that a route declares in the headers, the query and the body.
//
// Many servers merge the query and the body, and differ on which wins. So a field that is in
// one must not be named in the other, unless the route declares it in both.
func (c *Catalog) readFields(call *Call, rt *Route, r *http.Request) *refusal.Error {
	query := r.URL.RawQuery
	if len(rt.query) > 0 && strings.Contains(query, "#") {
		return ambiguous("the query holds #, where some servers end it: write it as %%23")
	}
	for i := range rt.header {
		f, refused := rt.header[i].inHeader(r.Header)
		if refused != nil {
			return refused
		}
		call.add(&rt.header[i], f)
	}
	var inQuery []*selector
	for i := range rt.query {
		s := &rt.query[i]
		f, refused := s.inForm(query)
		if refused != nil {
			return refused
		}
		if call.add(s, f) && !s.among(rt.body) {
			inQuery = append(inQuery, s)
		}
	}

	m := mediumOf(r)
	upload := rt.isUpload(r)
	if upload {
		if refused := checkUpload(r); refused != nil {
			return refused
		}
	}
	b, refused := c.parseBody(call, rt, r, m, inQuery)
	if refused != nil {
		return refused
	}
	for i := range rt.body {
		s := &rt.body[i]
		f, refused := b.find(s)
		if refused != nil {
			return refused
		}
		if call.add(s, f) && !s.among(rt.query) && s.namedIn(query) {
			return inBoth(s)
		}
	}
	if call.Fields.Combinations() > permission.MaxCombinations {
		return tooManyValues()
	}
	w := watch{override: r.Method == http.MethodPost, fields: inQuery, upload: upload}
	if b.json != nil || b.form != "" && m != multipartMedium {
		return b.check(w)
	}
	return c.watchForm(r, m, w)
}

// add reports whether the field has a value.
func (call *Call) add(s *selector, f finding) bool {
	if f.misshapen {
		f.values = nil
		call.markUnread(s, ambiguous("the field %s is not a text, number or list of them where its route expects one: send it in that shape", s.field))
	}
	call.Fields = append(call.Fields, permission.Field{Name: s.field, Values: f.values})
	return len(f.values) > 0
}

func (call *Call) markUnread(s *selector, why *refusal.Error) {
	call.Unread = append(call.Unread, s.field)
	call.UnreadWhy = cmp.Or(call.UnreadWhy, why)
	for i := range call.Fields {
		if call.Fields[i].Name == s.field {
			call.Fields[i].Values = nil
		}
	}
}

func (s *selector) among(others []selector) bool {
	return slices.ContainsFunc(others, func(other selector) bool { return slices.Equal(s.keys, other.keys) })
}

func inBoth(s *selector) *refusal.Error {
	return ambiguous("the field %s is in both the query and the body, and servers differ on which counts: send it once", s.field)
}

// A parsedBody is JSON, a form, or neither if it is empty or was not read.
type parsedBody struct {
	json jsonwalk.Value
	// top is set with json.
	top  members
	form string
}

// parseJSON checks a body and, in the same pass, shows it to look, which may be nil.
func parseJSON(raw []byte, look func(*jsonwalk.Cursor)) (parsedBody, error) {
	document, err := jsonwalk.Read(raw, maxDepth, look)
	return parsedBody{json: document.Value, top: document.Members}, err
}

// parseBody reads the body if a field depends on it. If it cannot, it marks
// those fields as unread.
func (c *Catalog) parseBody(call *Call, rt *Route, r *http.Request, m medium, inQuery []*selector) (b parsedBody, refused *refusal.Error) {
	modelRequest := rt.isModelRequest(r)
	if modelRequest && m != jsonMedium && m != noBody {
		return b, ambiguous("a model's request is read as JSON: send it with Content-Type: application/json")
	}
	if m != jsonMedium {
		inQuery = nil // watchForm looks for them
	}
	if m == noBody || len(rt.body)+len(inQuery) == 0 && !modelRequest {
		return b, nil
	}
	var raw []byte
	why := checkType(r.Header, m)
	if why == nil {
		raw, why = c.readBody(r)
	}
	switch trimmed := jsonwalk.Trim(raw); {
	case len(trimmed) == 0:
	case m == jsonMedium:
		var look func(*jsonwalk.Cursor)
		if modelRequest {
			look = call.hosted.search
		}
		var err error
		b, err = parseJSON(raw, look)
		if errors.Is(err, jsonwalk.ErrTooDeep) {
			return b, tooDeep()
		} else if err != nil {
			why = notJSON("body", raw)
		} else if modelRequest {
			call.Body = raw
		}
	case m == multipartMedium:
		b.form, why = multipartForm(r.Header, raw, rt.body)
	case resemblesJSON(trimmed):
		why = ambiguous("the body is declared as a form but looks like JSON, and some servers read it so: send Content-Type: application/json")
	default:
		b.form = string(raw)
	}
	if why != nil {
		call.unreadBody = why
		for i := range rt.body {
			call.markUnread(&rt.body[i], why)
		}
		for _, s := range inQuery {
			call.markUnread(s, why)
		}
	}
	return b, nil
}

// notJSON refuses a body or a message. A byte order mark is named, since no editor shows it.
func notJSON(what string, raw []byte) *refusal.Error {
	for _, mark := range []string{"\ufeff", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(raw, []byte(mark)) {
			return invalid("the %s begins with a byte order mark, which servers read differently: save it as UTF-8 without one", what)
		}
	}
	return invalid("the %s is not one valid JSON value, so it cannot be read: correct it, and save it as UTF-8", what)
}

func tooDeep() *refusal.Error {
	return refusal.New(refusal.TooLarge, "a body that must be read nests at most %d deep: flatten it", maxDepth)
}

// resemblesJSON allows for a byte order mark, UTF-16 and a leading comment.
func resemblesJSON(text []byte) bool {
	return strings.IndexByte("{[/\x00\xef\xfe\xff", text[0]) >= 0
}

func (b parsedBody) find(s *selector) (finding, *refusal.Error) {
	if b.json != nil {
		return s.inJSON(b.json, b.top)
	}
	return s.inForm(b.form)
}

func (b parsedBody) check(w watch) *refusal.Error {
	if b.json == nil {
		return w.form(b.form)
	}
	for key := range b.top {
		if refused := w.name(key); refused != nil {
			return refused
		}
	}
	return nil
}
