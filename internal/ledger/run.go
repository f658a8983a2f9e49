package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"strings"
	"unsafe"

	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir/internal/task"
)

// A Run is consecutive entries of one sequence.
type Run struct {
	Task task.ID
	Span
	// Data never changes, since the entries that are read from it share its memory.
	Data []byte
	// Packed says that Data is compressed.
	Packed bool
}

// A Span is the first and last position and time of a run.
type Span struct {
	First, Last task.Ref
	From, To    task.Time
}

// Overlaps reports whether the span has a time in [since, until).
func (s Span) Overlaps(since, until task.Time) bool { return s.To >= since && s.From < until }

// Compare orders spans by their first time and, within one sequence and instant, by position.
func (s Span) Compare(other Span) int {
	return cmp.Or(cmp.Compare(s.From, other.From), cmp.Compare(s.First, other.First))
}

// Unpacked returns the run with its data decompressed, for a caller who reads it more than once.
func (r Run) Unpacked() (Run, error) {
	if !r.Packed {
		return r, nil
	}
	data, err := unpack(r.Data)
	if err != nil {
		return r, fmt.Errorf("%w: entries %d to %d of %s: %w", task.ErrDamaged, r.First, r.Last, r.Task, err)
	}
	return Run{Task: r.Task, Span: r.Span, Data: data}, nil
}

// Entries yields the run's entries.
func (r Run) Entries() iter.Seq2[task.Raw, error] {
	r, err := r.Unpacked()
	if err != nil {
		return func(yield func(task.Raw, error) bool) { yield("", err) }
	}
	return split(r.Data)
}

// split is task.Split without a copy. The entries share the memory of data, which must not change.
func split(data []byte) iter.Seq2[task.Raw, error] {
	return task.Split(unsafe.String(unsafe.SliceData(data), len(data)))
}

// An Index is what a store must know of a run in order to find it.
type Index struct {
	Span
	Targets map[string]struct{}
}

// Add extends the index by the next entry.
func (x *Index) Add(raw task.Raw) {
	_, x.Last, x.To = raw.Peek()
	if x.First == 0 {
		x.First = x.Last
		x.From = x.To
		x.Targets = map[string]struct{}{}
	}
	target := raw.Target()
	if _, known := x.Targets[target]; !known && target != "" {
		x.Targets[strings.Clone(target)] = struct{}{}
	}
}

// AddRun extends the index by an uncompressed run.
func (x *Index) AddRun(data []byte) error {
	for raw, err := range split(data) {
		if err != nil {
			return err
		}
		x.Add(raw)
	}
	return nil
}

// SpanOf returns the span of an uncompressed run.
func SpanOf(data []byte) (s Span, _ error) {
	for raw, err := range split(data) {
		if err != nil {
			return s, err
		}
		_, s.Last, s.To = raw.Peek()
		if s.First == 0 {
			s.First = s.Last
			s.From = s.To
		}
	}
	return s, nil
}

// segmentSize bounds what a read must decompress to reach one entry.
const segmentSize = 256 << 10

// A Segment is a compressed run with its index.
type Segment struct {
	Task task.ID
	Index
	Data []byte
}

// Keys returns those under which a store lists a segment of a principal's task.
func (s Segment) Keys(principal string) []string {
	if s.Task == task.SystemID {
		return nil
	}
	keys := []string{"", RunFilter{Principal: principal}.Key()}
	for target := range s.Targets {
		keys = append(keys, RunFilter{Target: target}.Key())
	}
	return keys
}

// Segments compresses consecutive entries of one sequence.
func Segments(id task.ID, data []byte) ([]Segment, error) {
	var segments []Segment
	var index Index
	pending := make([]byte, 0, min(len(data), segmentSize))
	cut := func() {
		segments = append(segments, Segment{id, index, pack(pending)})
		index = Index{}
		pending = pending[:0]
	}
	for raw, err := range split(data) {
		if err != nil {
			return nil, err
		}
		index.Add(raw)
		pending = raw.AppendTo(pending)
		if len(pending) >= segmentSize {
			cut()
		}
	}
	if len(pending) > 0 {
		cut()
	}
	return segments, nil
}

// These fail only on a bad option.
var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(segmentSize))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30), zstd.WithDecoderLowmem(false))
)

// pack makes a copy, since the encoder's result takes as much memory as data does.
func pack(data []byte) []byte { return bytes.Clone(encoder.EncodeAll(data, nil)) }

func unpack(data []byte) ([]byte, error) { return decoder.DecodeAll(data, nil) }
