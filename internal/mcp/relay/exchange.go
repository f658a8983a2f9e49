package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/zanjir/zanjir/internal/mcp"
)

// send makes one HTTP request in a session.
func (r *Relay) send(ctx context.Context, method string, s state, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	h := req.Header
	maps.Copy(h, r.Header)
	h.Set("Accept", mcp.JSON+", "+mcp.EventStream)
	if body != nil {
		h.Set("Content-Type", mcp.JSON)
	}
	if s.id != "" {
		h.Set(mcp.SessionHeader, s.id)
	}
	if s.version != "" {
		h.Set(mcp.VersionHeader, s.version)
	}
	maps.Copy(h, header)
	return r.HTTP.Do(req)
}

// exchange sends one line, and passes on all that comes back for it.
func (r *Relay) exchange(ctx context.Context, m mcp.Message, line []byte) {
	s := r.session.get()
	header := r.mirrors.Headers(m)
	resp, err := r.send(ctx, http.MethodPost, s, header, line)
	// A server that does not know the session has not acted on the message.
	if err == nil && resp.StatusCode == http.StatusNotFound && s.id != "" && header == nil && m.Request() && r.renew(s) {
		_ = resp.Body.Close()
		s = r.session.get()
		resp, err = r.send(ctx, http.MethodPost, s, header, line)
	}
	if err == nil {
		err = r.receive(ctx, s, resp, func(response mcp.Message) { r.answer(m, response) }, m.Request())
	}
	r.fail(ctx, m, err)
}

// answer passes on the response to m, under m's id even if the door could not read that.
func (r *Relay) answer(m, response mcp.Message) {
	switch {
	case m.Request():
		if m.Method == "tools/list" {
			r.mirrors.Learn(response.Get("result", "tools"))
		}
		r.write(response.With(m.ID, "id").JSON())
	case m.Method == "" && !m.Response():
		r.write(response.JSON()) // The line was no message at all.
	default:
		r.Notice("%s was refused: %s", cmp.Or(m.Method, "a response"), response.Text("error", "message"))
	}
}

func (r *Relay) fail(ctx context.Context, m mcp.Message, err error) {
	if err != nil && ctx.Err() == nil {
		response, _ := mcp.Parse(mcp.Error(nil, mcp.InternalError, "zanjir: "+err.Error(), nil))
		r.answer(m, response)
	}
}

// receive reads the answer to a POST, and hands its response to answer.
func (r *Relay) receive(ctx context.Context, s state, resp *http.Response, answer func(mcp.Message), awaited bool) error {
	defer resp.Body.Close()
	if mcp.MediaType(resp.Header) == mcp.EventStream {
		at := place{retry: time.Second}
		for answered := r.stream(resp.Body, &at, answer); !answered && awaited; {
			if at.id == "" {
				return errors.New("the connection to the gateway ended before the response")
			}
			var err error
			if answered, err = r.resume(ctx, s, &at, answer); err != nil {
				return err
			}
		}
		return nil
	}
	text, err := mcp.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	switch m, err := mcp.Parse(text); {
	case err == nil && m.Response() && m.Get("jsonrpc") != nil:
		answer(m)
	case resp.Header.Get("Zanjir-Error") != "":
		return fmt.Errorf("%s: %s", m.Text("code"), m.Text("detail"))
	case awaited || resp.StatusCode/100 != 2:
		return fmt.Errorf("the tool server answered %s: %.200s", resp.Status, bytes.TrimSpace(text))
	}
	return nil
}

// A place is where a stream can be taken up again, and how soon.
type place struct {
	id    string
	retry time.Duration
}

// stream passes on the events of a body, and reports whether a response was among them.
func (r *Relay) stream(body io.Reader, at *place, answer func(mcp.Message)) (answered bool) {
	for events := mcp.NewEvents(body); ; {
		e, err := events.Next()
		if err != nil {
			return answered
		}
		at.id = cmp.Or(e.Field("id"), at.id)
		if ms, err := strconv.Atoi(e.Field("retry")); err == nil {
			at.retry = time.Duration(min(max(ms, 50), 60_000)) * time.Millisecond
		}
		if m, err := mcp.Parse(e.Data); err != nil {
			continue
		} else if m.Response() && answer != nil {
			answered = true
			answer(m)
			// A resumed stream need not end by itself. Any other is read on, to keep its connection.
			if at.id != "" {
				return true
			}
		} else {
			r.write(e.Data)
		}
	}
}

// resume waits as long as the server has asked, and then reads on from a place.
func (r *Relay) resume(ctx context.Context, s state, at *place, answer func(mcp.Message)) (answered bool, err error) {
	select {
	case <-time.After(at.retry):
	case <-ctx.Done():
	}
	header := http.Header{}
	if at.id != "" {
		header.Set("Last-Event-Id", at.id)
	}
	resp, err := r.send(ctx, http.MethodGet, s, header, nil)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if mcp.MediaType(resp.Header) != mcp.EventStream {
		return false, fmt.Errorf("the stream ended before the response, and resuming it got %s", resp.Status)
	}
	at.retry = cmp.Or(at.retry, time.Second)
	return r.stream(resp.Body, at, answer), nil
}
