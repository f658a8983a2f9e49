package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
)

var bom = []byte("\ufeff")

// ReadLine returns the next message of a stdio stream. Of one that is too long
// it returns the start, with ErrTooLong, and the stream can be read on.
func ReadLine(r *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		if len(line) <= MaxMessage {
			line = append(line, part...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if len(line) > MaxMessage {
			return line, ErrTooLong
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(line, bom))
		if len(line) > 0 {
			return line, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// Line returns a valid message as it is written to a stdio stream. In JSON, a
// line ending can only be space between values.
func Line(message []byte) []byte {
	for _, ending := range []string{"\n", "\r"} {
		message = bytes.ReplaceAll(message, []byte(ending), nil)
	}
	return append(message, '\n')
}

// ReadAll reads a body that is one message.
func ReadAll(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxMessage+1))
	if len(text) > MaxMessage {
		return nil, ErrTooLong
	}
	return bytes.TrimPrefix(text, bom), err
}

// An Event is one block of an event stream.
type Event struct {
	// Lines are all but the data: comments, the event's type, its id.
	Lines []string
	// Data is nil in a block that has none.
	Data []byte
}

// Field returns the value of a line such as id, or "".
func (e Event) Field(name string) (value string) {
	for _, line := range e.Lines {
		if rest, ok := strings.CutPrefix(line, name+":"); ok {
			value = strings.TrimPrefix(rest, " ")
		}
	}
	return value
}

// Bytes returns the event as it is sent.
func (e Event) Bytes() (text []byte) {
	for _, line := range e.Lines {
		text = append(append(text, line...), '\n')
	}
	if e.Data != nil {
		for line := range bytes.SplitSeq(e.Data, []byte("\n")) {
			text = append(append(append(text, "data: "...), bytes.TrimSuffix(line, []byte("\r"))...), '\n')
		}
	}
	return append(text, '\n')
}

// Events reads an event stream.
type Events struct {
	source *bufio.Reader
	// afterCR says that a line feed would only finish the last line's ending.
	afterCR bool
}

// NewEvents returns the Events of r.
func NewEvents(r io.Reader) *Events { return &Events{source: bufio.NewReaderSize(r, 32<<10)} }

// Next returns the next event as soon as it is whole. A comment between events
// is one of its own, as it is there to keep the connection alive.
func (s *Events) Next() (Event, error) {
	var e Event
	for room := MaxMessage; ; {
		line, err := s.line(room)
		if err != nil {
			return Event{}, err
		}
		room -= len(line) + 1
		switch name, value, _ := bytes.Cut(line, []byte(":")); {
		case len(line) == 0:
			if e.Lines != nil || e.Data != nil {
				return e, nil
			}
			room = MaxMessage
		case string(name) != "data":
			e.Lines = append(e.Lines, string(line))
			if len(name) == 0 && len(e.Lines) == 1 && e.Data == nil {
				return e, nil
			}
		case e.Data == nil:
			e.Data = append([]byte{}, bytes.TrimPrefix(value, []byte(" "))...)
		default:
			e.Data = append(append(e.Data, '\n'), bytes.TrimPrefix(value, []byte(" "))...)
		}
	}
}

// line reads up to CR, LF or both, without waiting for what follows a CR.
func (s *Events) line(room int) (line []byte, _ error) {
	for len(line) <= room {
		next, err := s.source.Peek(1)
		if err != nil {
			return nil, err
		}
		skip := s.afterCR && next[0] == '\n'
		s.afterCR = false
		if skip {
			_, _ = s.source.Discard(1)
			continue
		}
		part, _ := s.source.Peek(s.source.Buffered())
		if end := bytes.IndexAny(part, "\r\n"); end >= 0 {
			line = append(line, part[:end]...)
			s.afterCR = part[end] == '\r'
			_, _ = s.source.Discard(end + 1)
			return bytes.TrimPrefix(line, bom), nil
		}
		line = append(line, part...)
		_, _ = s.source.Discard(len(part))
	}
	return nil, ErrTooLong
}

// A Reader reads what a function returns, part after part, until its error.
type Reader struct {
	Next func() ([]byte, error)
	part []byte
	err  error
}

func (r *Reader) Read(p []byte) (int, error) {
	for len(r.part) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.part, r.err = r.Next()
	}
	n := copy(p, r.part)
	r.part = r.part[n:]
	return n, nil
}
