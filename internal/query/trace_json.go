package query

import (
	"bufio"
	"encoding/json"
	"io"
	"iter"
	"slices"
)

// WriteJSON writes t as a zanjir.Trace, one item at a time.
func (t *Trace) WriteJSON(to io.Writer) error {
	w := &listWriter{Writer: bufio.NewWriterSize(to, 64<<10)}
	w.items = json.NewEncoder(w)
	w.items.SetEscapeHTML(false)
	writeList(w, `{"tasks":`, true, slices.Values(t.tasks))
	writeList(w, `,"grants":`, true, ofAll(t.parts, (*part).grants))
	writeList(w, `,"steps":`, true, ofAll(t.parts, (*part).steps))
	writeList(w, `,"targets":`, true, ofAll(t.parts, (*part).targets))
	writeList(w, `,"refused":`, false, ofAll(t.parts, (*part).refused))
	writeList(w, `,"reach":`, false, ofAll(t.parts, (*part).reach))
	if t.next != "" {
		w.text(`,"next":`)
		w.item(t.next)
	}
	w.text("}\n")
	if w.err != nil {
		return w.err
	}
	return w.Flush()
}

func ofAll[T any](parts []*part, list func(*part) iter.Seq[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, p := range parts {
			for item := range list(p) {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// A listWriter keeps its first error.
type listWriter struct {
	*bufio.Writer
	items *json.Encoder
	err   error
}

// text leaves a failure to the next write, or to Flush.
func (w *listWriter) text(s string) { _, _ = w.WriteString(s) }

func (w *listWriter) item(v any) {
	if w.err == nil {
		w.err = w.items.Encode(v)
	}
}

// writeList writes a member whose value is a list. An empty one is left out unless it is required.
func writeList[T any](w *listWriter, key string, required bool, items iter.Seq[T]) {
	empty := true
	for item := range items {
		if w.err != nil {
			return
		}
		if empty {
			w.text(key + "[")
		} else {
			w.text(",")
		}
		empty = false
		w.item(item)
	}
	if !empty {
		w.text("]")
	} else if required {
		w.text(key + "[]")
	}
}
