package catalog

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A selector says where a field is in a request.
type selector struct {
	field string
	// steps lead to it in JSON: a key, or each for every item of a list.
	steps []string
	// keys are the steps that a form spells out, and loose is the looseKey of each.
	keys, loose []string
}

const each = "[]"

var (
	bodyPath = regexp.MustCompile(`^(\.[^.\[\]\s*]+|\[\])+$`)
	bodyStep = regexp.MustCompile(`[^.\[\]]+|\[\]`)
)

// Declare adds a field that is read from header.NAME, query.NAME or body.PATH.
func (r *Route) Declare(field, source string) error {
	if err := r.CheckField(field); err != nil {
		return err
	}
	return r.declare(field, source)
}

// CheckField says why the route cannot declare a field of this name.
func (r *Route) CheckField(field string) error {
	switch {
	case !permission.ValidField(field):
		return ErrFieldName
	case slices.Contains(r.parameters, field):
		return fmt.Errorf("%s is a parameter of the path, and so a field already: remove this one, or rename it", field)
	case slices.Contains(r.fields(), field):
		return fmt.Errorf("a GraphQL route has the field %s already: rename this one", field)
	}
	return nil
}

// ErrFieldName says what a field's name may be.
var ErrFieldName = errors.New("a field's name begins with a letter, and has only letters, digits and _ . -")

func (r *Route) declare(field, source string) error {
	s := selector{field: field}
	list := &r.body
	if name, ok := strings.CutPrefix(source, "query."); ok && len(formKeys(name)) > 0 {
		s.keys = formKeys(name)
		list = &r.query
	} else if name, ok := strings.CutPrefix(source, "header."); ok && httpguts.ValidHeaderFieldName(name) {
		s.keys = []string{http.CanonicalHeaderKey(name)}
		list = &r.header
	} else if path, ok := strings.CutPrefix(source, "body"); ok && bodyPath.MatchString(path) {
		s.steps = bodyStep.FindAllString(path, -1)
		s.keys = formKeys(path)
	} else {
		return errors.New("write header.NAME, query.NAME or body.NAME, with [] for every item of a list, as in body.attendees[].email")
	}
	for _, key := range s.keys {
		s.loose = append(s.loose, looseKey(key))
	}
	*list = append(*list, s)
	return nil
}

// looseKey gives one form to the keys that some server takes for the same:
// sendUpdates, SendUpdates and send_updates, or a key and that key cut at a NUL.
func looseKey(key string) string {
	if !strings.ContainsFunc(key, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return key // as most are
	}
	key, _, _ = strings.Cut(key, "\x00")
	inner := strings.TrimLeft(strings.TrimSpace(key), "_")
	loose := strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' || r == utf8.RuneError {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, inner)
	// A leading underscore makes another name, as with id and _id.
	if strings.HasPrefix(key, "_") {
		return "_" + loose
	}
	return loose
}

// A finding is what a query or a body holds for one selector.
type finding struct {
	values []permission.Value
	// misshapen is set when the field, or something on the way to it, is not
	// of the kind that the selector expects.
	misshapen bool
}

func (f *finding) add(s *selector, v permission.Value) *refusal.Error {
	if !utf8.ValidString(v.Text) {
		return notText(s)
	}
	v.Text = strings.Clone(v.Text) // or whoever keeps the value would keep the whole body
	f.values = append(f.values, v)
	if len(f.values) > permission.MaxCombinations {
		return tooManyValues()
	}
	return nil
}

func notText(s *selector) *refusal.Error {
	return ambiguous("the field %s is not valid Unicode, which servers repair in different ways: send it as UTF-8", s.field)
}

func respelled(s *selector) *refusal.Error {
	return ambiguous("a key on the way to the field %s is repeated or spelled another way, and servers differ on which counts: send it once, as %s", s.field, strings.Join(s.keys, "."))
}

func tooManyValues() *refusal.Error {
	return refusal.New(refusal.TooLarge, "the request's fields have more than %d combinations of values: send it in parts", permission.MaxCombinations)
}

// inHeader finds a field in a request's headers.
func (s *selector) inHeader(h http.Header) (f finding, refused *refusal.Error) {
	name := s.keys[0]
	for other := range h {
		// CGI and its heirs read an underscore as a hyphen.
		if other != name && strings.EqualFold(strings.ReplaceAll(other, "_", "-"), strings.ReplaceAll(name, "_", "-")) {
			return f, respelled(s)
		}
	}
	switch {
	case len(h[name]) > 1:
		return f, respelled(s)
	case httpguts.HeaderValuesContainsToken(h["Connection"], name):
		return f, ambiguous("Connection names %s, so the upstream would not see it: leave it out of Connection", name)
	case len(h[name]) == 1:
		refused = f.add(s, permission.Value{Text: h[name][0]})
	}
	return f, refused
}
