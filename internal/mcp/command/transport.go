package command

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/zanjir/zanjir/internal/mcp"
)

// RoundTrip serves a POST of one valid message, or a GET for the messages that
// belong to no request. Zanjir-* headers reach the process in _meta.
func (p *Process) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		s, unsent := p.open(mcp.Message{})
		return p.events(r, s, unsent), nil
	}
	defer r.Body.Close()
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	m, err := mcp.Parse(text)
	if err != nil {
		return nil, err
	}
	if m.Request() {
		return p.call(r, m)
	}
	if m.Method == mcp.Cancelled {
		if s := p.named(m.Get("params", "requestId")); s != nil {
			p.close(s, false)
			m.Object = m.With(s.wire, "params", "requestId")
		}
	}
	if err := p.send(r.Context(), m.Object); err != nil {
		return nil, err
	}
	return respond(r, http.StatusAccepted, nil), nil
}

func (p *Process) call(r *http.Request, m mcp.Message) (*http.Response, error) {
	s, unsent := p.open(m)
	out := m.With(s.wire, "id")
	for name, values := range r.Header {
		if key, own := strings.CutPrefix(strings.ToLower(name), "zanjir-"); own {
			out = out.With(mcp.Marshal(values[0]), "params", "_meta", mcp.OwnPrefix+key)
		}
	}
	if err := p.send(r.Context(), out); err != nil {
		p.close(s, true)
		return nil, err
	}
	if unsent != nil {
		return p.events(r, s, unsent), nil
	}
	first, err := p.receive(r.Context(), s)
	switch {
	case err == io.EOF:
		return p.events(r, s, nil), nil
	case err != nil:
		p.leave(s)
		return nil, err
	case first.Method != "":
		return p.events(r, s, [][]byte{first.text}), nil
	}
	// Before the client has the answer, and so can use the id again.
	p.close(s, true)
	var code int
	if mcp.Stateless(r.Header.Get(mcp.VersionHeader)) {
		_ = json.Unmarshal(first.Get("error", "code"), &code)
	}
	return respond(r, mcp.Status(code), first.text), nil
}

func (p *Process) send(ctx context.Context, o mcp.Object) error {
	select {
	case p.input <- mcp.Line(o.JSON()):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	}
}

// receive returns io.EOF after a stream's answer, or its cancellation.
func (p *Process) receive(ctx context.Context, s *stream) (message, error) {
	select {
	case m := <-s.messages:
		return m, nil
	case <-s.closed:
		return message{}, io.EOF
	case <-ctx.Done():
		return message{}, context.Cause(ctx)
	case <-p.ctx.Done():
		return message{}, context.Cause(p.ctx)
	}
}

// leave closes a stream, and tells the process to stop work that nobody waits for.
func (p *Process) leave(s *stream) {
	if p.close(s, false) {
		p.offer(mcp.Cancellation(s.wire))
	}
}

func (p *Process) events(r *http.Request, s *stream, ready [][]byte) *http.Response {
	next := func() ([]byte, error) {
		e := mcp.Event{Lines: []string{"event: message"}}
		if len(ready) > 0 {
			e.Data = ready[0]
			ready = ready[1:]
			return e.Bytes(), nil
		}
		m, err := p.receive(r.Context(), s)
		if err != nil {
			return nil, err
		}
		e.Data = m.text
		if m.Method == "" {
			p.close(s, true)
			return e.Bytes(), io.EOF
		}
		return e.Bytes(), nil
	}
	resp := respond(r, http.StatusOK, nil)
	resp.Header.Set("Content-Type", mcp.EventStream)
	resp.ContentLength = -1
	resp.Body = &body{mcp.Reader{Next: next}, func() { p.leave(s) }}
	return resp
}

type body struct {
	mcp.Reader
	close func()
}

func (b *body) Close() error {
	b.close()
	return nil
}

func respond(r *http.Request, status int, text []byte) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody, Request: r}
	if text != nil {
		resp.Header.Set("Content-Type", mcp.JSON)
		resp.ContentLength = int64(len(text))
		resp.Body = io.NopCloser(bytes.NewReader(text))
	}
	return resp
}
