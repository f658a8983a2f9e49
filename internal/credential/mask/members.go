package mask

import (
	"mime"
	"net/http"
	"strings"
)

// A memberMask overwrites the values of some members as a body streams by. It holds nothing back.
type memberMask interface {
	// apply masks the next bytes in place, and reports whether it changed any.
	apply(next []byte) bool
}

// QuerySuffix ends the name of a JSON member that holds a URL, of which only the query is secret.
const QuerySuffix = "?"

// MaxName is longer than the name of any member that is masked.
const MaxName = 128

func newMemberMask(h http.Header, names []string) memberMask {
	if len(names) == 0 {
		return noMembers{}
	}
	onlyQuery := map[string]bool{}
	for _, name := range names {
		name, suffixed := strings.CutSuffix(name, QuerySuffix)
		// Of two masks for one name, the wider holds.
		before, named := onlyQuery[name]
		onlyQuery[name] = suffixed && (before || !named)
	}
	switch media, _, _ := mime.ParseMediaType(h.Get("Content-Type")); {
	case strings.Contains(media, ".raw"):
		// GitHub's type for a file's own bytes, although it ends in +json.
		return noMembers{}
	case strings.Contains(media, "json"):
		return &jsonMembers{onlyQuery: onlyQuery}
	case strings.Contains(media, "xml"):
		return &xmlMembers{names: onlyQuery}
	}
	return noMembers{}
}

type noMembers struct{}

func (noMembers) apply([]byte) bool { return false }

// jsonMembers masks every string in the value of a named member, at any depth. The text stays valid JSON.
type jsonMembers struct {
	// onlyQuery has each name, and says whether it ended in QuerySuffix.
	onlyQuery map[string]bool

	inString, escaped bool
	// last is the start of the latest string, which is a key if a colon follows.
	last []byte
	// secret is set within a named member's value, in which depth counts the open brackets.
	secret, query bool
	depth         int
	// closed says that a URL's string has been ended at its query, whose rest becomes spaces.
	closed bool
}

func (m *jsonMembers) apply(next []byte) (changed bool) {
	for i, c := range next {
		if !m.inString {
			m.between(c)
			continue
		}
		m.inString = m.escaped || c != '"'
		m.escaped = !m.escaped && c == '\\'
		if m.inString && len(m.last) < MaxName {
			m.last = append(m.last, c)
		}
		if m.secret {
			next[i] = m.replace(c)
			changed = changed || next[i] != c
		}
	}
	return changed
}

// between follows a byte that is outside any string.
func (m *jsonMembers) between(c byte) {
	switch {
	case c == '"':
		m.inString = true
		m.closed = false
		m.last = m.last[:0]
	case !m.secret:
		if c == ':' {
			m.query, m.secret = m.onlyQuery[string(m.last)]
		}
	case c == '{' || c == '[':
		m.depth++
	case m.depth > 0 && (c == '}' || c == ']'):
		m.depth--
	case m.depth == 0 && (c == ',' || c == '}'):
		m.secret = false
	}
}

// replace returns what stands for a byte of a secret string, its closing quote included.
func (m *jsonMembers) replace(c byte) byte {
	switch {
	case m.closed:
		return ' '
	case m.query && c == '?':
		m.closed = true
		return '"'
	case m.query || !m.inString:
		return c
	}
	return '*'
}

// xmlMembers masks the text that follows the opening tag of a named element.
type xmlMembers struct {
	names map[string]bool

	inTag, secret bool
	tag           []byte
}

func (m *xmlMembers) apply(next []byte) (changed bool) {
	for i, c := range next {
		switch {
		case c == '<':
			m.inTag = true
			m.secret = false
			m.tag = m.tag[:0]
		case m.inTag && c == '>':
			m.inTag = false
			name, _, _ := strings.Cut(string(m.tag), " ")
			_, m.secret = m.names[name]
		case m.inTag && len(m.tag) < MaxName:
			m.tag = append(m.tag, c)
		case m.secret:
			next[i] = '*'
			changed = true
		}
	}
	return changed
}
