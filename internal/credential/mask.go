package credential

import (
	"io"
	"slices"
	"strings"
)

// A Masker overwrites secrets with as many asterisks, so that lengths hold.
// It is immutable. A nil Masker masks nothing.
type Masker struct {
	// forms are the ways in which the secrets may be written.
	forms   []string
	sieve   *sieve
	longest int
	// starts marks the first byte of each form.
	starts [256]bool
}

// NewMasker returns a Masker of the secrets, as they are and as they are
// written in URLs, JSON, HTML and base64.
func NewMasker(secrets ...string) *Masker {
	var forms []string
	for _, secret := range secrets {
		if secret != "" {
			forms = append(forms, echoes(secret)...)
		}
	}
	return maskerOf(forms)
}

func maskerOf(forms []string) *Masker {
	slices.Sort(forms)
	m := &Masker{forms: slices.Compact(forms)}
	var texts [][]byte
	for _, form := range m.forms {
		texts = append(texts, []byte(form))
		m.longest = max(m.longest, len(form))
		m.starts[form[0]] = true
	}
	m.sieve = newSieve(texts)
	return m
}

// String masks s, and reports whether it held a secret.
func (m *Masker) String(s string) (string, bool) {
	if m == nil || !slices.ContainsFunc(m.forms, func(form string) bool { return strings.Contains(s, form) }) {
		return s, false
	}
	b := []byte(s)
	for _, found := range m.sieve.find(b) {
		blank(b[found.start:found.end])
	}
	return string(b), true
}

// In reports whether b holds a secret.
func (m *Masker) In(b []byte) bool { return m != nil && len(m.sieve.find(b)) > 0 }

// undecided returns where the longest tail of b begins that more bytes could
// turn into a secret.
func (m *Masker) undecided(b []byte) int {
	for i := max(0, len(b)-m.longest+1); i < len(b); i++ {
		if !m.starts[b[i]] {
			continue
		}
		for _, form := range m.forms {
			if tail := b[i:]; len(form) > len(tail) && form[:len(tail)] == string(tail) {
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
	// Places may overlap, so all are found before any is overwritten.
	spans := r.masker.sieve.find(b)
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
	return maskerOf(slices.Concat(m.forms, other.forms))
}
