// Package answer reads a model's answer as it passes, for its tool calls and its usage.
// It holds no byte back, and nothing that it cannot read stops the stream.
package answer

import (
	"bytes"
	"strconv"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

const (
	// maxEvent bounds one event of a stream, or an answer that is no stream.
	maxEvent = 8 << 20
	// maxArguments bounds what is kept of the arguments of an answer's unfinished calls.
	maxArguments = 1 << 20
	// maxUnfinished bounds the calls of one answer that are being written at once.
	maxUnfinished = 256
	maxDepth      = 256
)

// A Dialect reads one answer of one API.
type Dialect interface {
	// Delta takes an event that is plainly a piece of the model's text or of a call's arguments, and reports
	// whether it was one. Nearly all are, so it goes by how they begin. The event may not be valid.
	Delta(event []byte, a *Answer) bool
	// Event takes any other event of a stream.
	Event(event jsonwalk.Value, a *Answer)
	// Whole takes an answer that is no stream.
	Whole(body jsonwalk.Value, a *Answer)
}

// An Answer is what has been read so far.
type Answer struct {
	// InputTokens includes those that were cached. Counted says that both counts are final.
	InputTokens, OutputTokens uint64
	Counted                   bool
	// Complete says that the answer has ended in good order, and Final that the model has no more to say.
	Complete, Final bool
	// Unreadable says that a part could not be read, which may have asked for anything.
	Unreadable bool

	calls      []agent.ToolCall
	unfinished []*unfinished
	kept       int
}

// An unfinished call is known by its place in the answer.
type unfinished struct {
	place string
	call  agent.ToolCall
}

// Add notes a whole tool call.
func (a *Answer) Add(id, tool string, arguments []byte) {
	a.calls = append(a.calls, agent.ToolCall{ID: id, Tool: tool, Arguments: bytes.Clone(arguments)})
}

// Begin notes a call whose arguments will come in parts.
func (a *Answer) Begin(place, id, tool string) {
	if len(a.unfinished) == maxUnfinished {
		a.Unreadable = true
		return
	}
	a.unfinished = append(a.unfinished, &unfinished{place, agent.ToolCall{ID: id, Tool: tool}})
}

// Extend adds to the arguments of the last call that began at a place, if there is one.
func (a *Answer) Extend(place, part string) {
	for i := len(a.unfinished) - 1; i >= 0; i-- {
		if a.unfinished[i].place != place {
			continue
		}
		call := &a.unfinished[i].call
		call.Cut = call.Cut || a.kept+len(part) > maxArguments
		if !call.Cut {
			call.Arguments = append(call.Arguments, part...)
			a.kept += len(part)
		}
		return
	}
}

// Finish ends the calls whose places pass a test.
func (a *Answer) Finish(at func(place string) bool) {
	rest := a.unfinished[:0]
	for _, u := range a.unfinished {
		if at(u.place) {
			a.calls = append(a.calls, u.call)
			a.kept -= len(u.call.Arguments)
		} else {
			rest = append(rest, u)
		}
	}
	a.unfinished = rest
}

// TakeCalls returns the calls that have become whole since it was last called.
func (a *Answer) TakeCalls() []agent.ToolCall {
	calls := a.calls
	a.calls = nil
	return calls
}

// Count returns a count of tokens, or 0 if v is none.
func Count(v jsonwalk.Value) uint64 {
	n, err := strconv.ParseUint(string(v), 10, 40)
	if err != nil {
		return 0
	}
	return n
}

// A Reader is given an answer's bytes in order.
type Reader struct {
	Answer
	dialect Dialect
	stream  bool
	// line is the start of a line whose end has yet to come, and data is the event so far.
	line, data []byte
	// afterCR says that the last line ended in a carriage return, so a line feed may still belong to it.
	afterCR bool
}

// NewReader returns a Reader for an answer that is an event stream, or else one JSON value.
func NewReader(d Dialect, stream bool) *Reader { return &Reader{dialect: d, stream: stream} }

// Held returns about how many bytes r keeps.
func (r *Reader) Held() int { return cap(r.line) + cap(r.data) + r.kept }

// Feed takes the next bytes.
func (r *Reader) Feed(p []byte) {
	if !r.stream {
		r.data = r.grow(r.data, p)
		return
	}
	for len(p) > 0 {
		if r.afterCR {
			p = bytes.TrimPrefix(p, []byte{'\n'})
		}
		end := lineEnd(p)
		r.afterCR = end >= 0 && p[end] == '\r'
		if end < 0 {
			r.line = r.grow(r.line, p)
			return
		}
		line := p[:end]
		if len(r.line) > 0 {
			line = r.grow(r.line, line)
			r.line = nil
		}
		r.takeLine(line)
		p = p[end+1:]
	}
}

func lineEnd(p []byte) int {
	end := bytes.IndexByte(p, '\n')
	if end >= 0 {
		p = p[:end]
	}
	if cr := bytes.IndexByte(p, '\r'); cr >= 0 {
		return cr
	}
	return end
}

// grow is append within maxEvent.
func (r *Reader) grow(to, more []byte) []byte {
	if len(to)+len(more) > maxEvent {
		r.Unreadable = true
		return to
	}
	return append(to, more...)
}

func (r *Reader) takeLine(line []byte) {
	if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
		r.data = append(r.grow(r.data, data), '\n')
	} else if len(line) == 0 {
		r.takeEvent()
	}
}

// Close takes what is left when the body has ended.
func (r *Reader) Close() {
	if r.stream {
		r.takeLine(r.line)
		r.line = nil
	}
	r.takeEvent()
}

func (r *Reader) takeEvent() {
	data := bytes.TrimSpace(r.data)
	r.data = r.data[:0]
	if len(data) == 0 || string(data) == "[DONE]" || r.stream && r.dialect.Delta(data, &r.Answer) {
		return
	}
	v, err := jsonwalk.Parse(data, maxDepth)
	switch {
	case err != nil:
		r.Unreadable = true
	case r.stream:
		r.dialect.Event(v, &r.Answer)
	default:
		r.dialect.Whole(v, &r.Answer)
	}
}
