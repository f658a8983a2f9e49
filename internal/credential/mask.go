package credential

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// A Masker overwrites secrets with as many asterisks, so that lengths hold.
// It is immutable. A nil Masker masks nothing.
type Masker struct {
	texts   []string
	forms   [][]byte
	longest int
	// starts marks the first byte of each form.
	starts [256]bool
}

// NewMasker returns a Masker of the secrets, as they are and as they are
// written in URLs, JSON, HTML and base64.
func NewMasker(secrets ...string) *Masker {
	m := &Masker{}
	for _, secret := range secrets {
		if secret != "" {
			m.texts = append(m.texts, echoes(secret)...)
		}
	}
	slices.Sort(m.texts)
	m.texts = slices.Compact(m.texts)
	for _, text := range m.texts {
		m.forms = append(m.forms, []byte(text))
		m.longest = max(m.longest, len(text))
		m.starts[text[0]] = true
	}
	return m
}

// String masks s, and reports whether it held a secret.
func (m *Masker) String(s string) (string, bool) {
	if m == nil || !slices.ContainsFunc(m.texts, func(form string) bool { return strings.Contains(s, form) }) {
		return s, false
	}
	b := []byte(s)
	for _, found := range m.find(b) {
		blank(b[found.start:found.end])
	}
	return string(b), true
}

// In reports whether b holds a secret.
func (m *Masker) In(b []byte) bool { return m != nil && len(m.find(b)) > 0 }

type span struct{ start, end int }

// find returns every place of every form. They may overlap, so all are found
// before any is overwritten.
func (m *Masker) find(b []byte) []span {
	var spans []span
	for _, form := range m.forms {
		for from := 0; ; from++ {
			i := bytes.Index(b[from:], form)
			if i < 0 {
				break
			}
			from += i
			spans = append(spans, span{from, from + len(form)})
		}
	}
	return spans
}

// undecided returns where the longest tail of b begins that more bytes could
// turn into a secret.
func (m *Masker) undecided(b []byte) int {
	for i := max(0, len(b)-m.longest+1); i < len(b); i++ {
		if !m.starts[b[i]] {
			continue
		}
		for _, form := range m.forms {
			if len(form) > len(b)-i && bytes.HasPrefix(form, b[i:]) {
				return i
			}
		}
	}
	return len(b)
}

func blank(b []byte) {
	for i := range b {
		b[i] = '*'
	}
}

// A MaskedReader masks a stream in its caller's buffer. It holds back only a
// tail that is the start of a secret, so an event stream is not delayed.
type MaskedReader struct {
	masker *Masker
	source io.Reader
	// held is the undecided tail, as it came. Its first covered bytes end a secret.
	held    []byte
	covered int
	// ready is masked output that did not fit the caller's buffer.
	ready  []byte
	err    error
	masked bool
}

// Reader returns r with the secrets masked, however its reads divide them.
func (m *Masker) Reader(r io.Reader) *MaskedReader { return &MaskedReader{masker: m, source: r} }

// Masked reports whether a secret has been found. It must not be called during a Read.
func (r *MaskedReader) Masked() bool { return r.masked }

func (r *MaskedReader) Read(p []byte) (int, error) {
	if r.masker == nil || len(p) == 0 {
		return r.source.Read(p)
	}
	for len(r.ready) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		if len(p) <= len(r.held) {
			r.ready = r.fill(make([]byte, len(r.held)+len(p)))
		} else if out := r.fill(p); len(out) > 0 {
			return len(out), r.err
		}
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// fill reads once into b, after the held tail, and returns the part that is decided.
func (r *MaskedReader) fill(b []byte) []byte {
	start := copy(b, r.held)
	n, err := r.source.Read(b[start:])
	b = b[:start+n]
	r.err = err
	cut := len(b)
	if err == nil {
		cut = r.masker.undecided(b)
	}
	r.held = append(r.held[:0], b[cut:]...)
	spans := r.masker.find(b)
	blank(b[:r.covered])
	for _, found := range spans {
		blank(b[found.start:found.end])
		r.masked = true
		// One that lies wholly in the tail is found again with it.
		if found.start < cut {
			r.covered = max(r.covered, found.end)
		}
	}
	r.covered = max(0, r.covered-cut)
	return b[:cut]
}

// With returns a Masker that hides one more secret, unless that is empty.
func (m *Masker) With(secret string) *Masker {
	if secret == "" {
		return m
	}
	return m.join(NewMasker(secret))
}

func (m *Masker) join(other *Masker) *Masker {
	if m == nil {
		return other
	}
	both := &Masker{
		texts: slices.Concat(m.texts, other.texts), forms: slices.Concat(m.forms, other.forms),
		longest: max(m.longest, other.longest),
	}
	for _, text := range both.texts {
		both.starts[text[0]] = true
	}
	return both
}
