package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/token"
)

// afterAnswer is how long a stream may take to end once it has brought its response.
const afterAnswer = 100 * time.Millisecond

var errNoResponse = errors.New("what it sent holds no JSON-RPC response")

// adapt makes a server's answer the client's. Secrets are masked already.
func (x *toolExchange) adapt(resp *http.Response) error {
	t := x.request
	h := resp.Header
	if x.permit != nil {
		_ = x.stamp(resp)
	}
	if t.process != nil && t.message.Method == mcp.Initialize {
		h.Set(mcp.SessionHeader, t.session)
	}
	x.session = cmp.Or(t.session, h.Get(mcp.SessionHeader))
	if session := h.Get(mcp.SessionHeader); session != "" {
		h.Set(mcp.SessionHeader, t.sealSession(session))
	}
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized && x.credential != nil:
		// The client would take this for a verdict on its own token, and begin a login.
		return fmt.Errorf("it does not accept the credential %s: store a current one, "+
			"or sign in again with `zanjir service login`", x.credential)
	case status/100 == 3:
		return fmt.Errorf("it redirects to %.200q: give the final address as mcp.url", h.Get("Location"))
	case mcp.MediaType(h) == mcp.EventStream:
		h.Del("Content-Length")
		resp.ContentLength = -1
		resp.Body = readCloser{&mcp.Reader{Next: x.events(resp.Body)}, resp.Body}
	case t.message.Request(), status/100 != 2:
		text, err := mcp.ReadAll(resp.Body)
		if err != nil {
			return err
		}
		text = x.inspect(text)
		if !x.answered && status/100 == 2 {
			return errNoResponse
		}
		h.Set("Content-Length", strconv.Itoa(len(text)))
		resp.ContentLength = int64(len(text))
		resp.Body = readCloser{bytes.NewReader(text), resp.Body}
	}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// events passes on a stream. If that ends with a request unanswered, and cannot
// be resumed, it adds the answer, for which the client would wait in vain.
func (x *toolExchange) events(body io.Reader) func() ([]byte, error) {
	t := x.request
	events := mcp.NewEvents(body)
	resumable := false
	return func() ([]byte, error) {
		e, err := events.Next()
		switch {
		case err == nil:
		case x.answered, !t.message.Request(), err == io.EOF && resumable:
			return nil, io.EOF
		default:
			if err == io.EOF {
				err = errNoResponse
			}
			e = mcp.Event{Lines: []string{"event: message"}, Data: t.refusal(x.giveUp(err))}
			return e.Bytes(), io.EOF
		}
		resumable = resumable || t.session != "" && e.Field("id") != ""
		// Comments show that the connection is alive, but not that the tool is.
		timed := x.silence != nil && !x.answered
		if len(e.Data) > 0 {
			e.Data = x.inspect(e.Data)
			if timed && x.answered {
				x.silence.Reset(afterAnswer)
			} else if timed {
				x.silence.Reset(t.service.MCP.Timeout)
			}
		}
		return e.Bytes(), nil
	}
}

// inspect notes how a request has ended, and returns a message as the client may see it.
func (x *toolExchange) inspect(text []byte) []byte {
	// A tool may have come upon a key or a token, in a file or in its own environment.
	if token.In(string(text)) {
		text = []byte(token.Mask(string(text)))
	}
	m, err := mcp.Parse(text)
	if err != nil && bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		return nil // No batch was asked for, and its items would pass unscreened.
	} else if err != nil {
		return text
	}
	result := m.Object.Object("result")
	// A list is known by its shape. A resumed stream does not say what was asked, and
	// a server may put a list on the stream of an action that has the same id.
	mayList := x.permit == nil ||
		result.Get("content") == nil && result.Get("contents") == nil && result.Get("messages") == nil
	key := cmp.Or(m.Ambiguous("id", "method", "result", "error"), result.Ambiguous("_meta"))
	if mayList {
		key = cmp.Or(key, result.Ambiguous("tools", "prompts", "resources", "resourceTemplates", "cacheScope"))
	}
	if key != "" {
		return x.refuseAnswer(fmt.Errorf("its message has the key %s twice, or in another case", key))
	}
	x.follow(m, result)
	if !m.Response() {
		return x.await(m, text)
	}
	if x.request.message.Request() && !x.answered {
		x.answered = true
		x.succeeded = m.Get("result") != nil
		x.outcome.Error = failureOf(m)
	}
	if says := m.Text("error", "message"); strings.HasPrefix(says, refusalPrefix) {
		// Clients know the gateway's own errors by this.
		m.Object = m.With(mcp.Marshal("from "+x.request.service.Name+": "+says), "error", "message")
		text = m.JSON()
	}
	meta := result.Object("_meta")
	forged := slices.ContainsFunc(meta, ownMember)
	if forged {
		result = result.With(slices.DeleteFunc(meta, ownMember).JSON(), "_meta")
	}
	isList := false
	if mayList {
		result, isList = x.request.filter(result)
	}
	offersJobs := false
	if x.permit == nil && !x.request.service.MCP.OwnJobs() {
		// The client could not poll for one.
		result, offersJobs = mcp.WithoutJobs(result)
	}
	if forged || isList || offersJobs {
		return m.With(result.JSON(), "result").JSON()
	}
	return text
}

// refuseAnswer returns what stands for a message that the client must not see.
func (x *toolExchange) refuseAnswer(cause error) []byte {
	if !x.request.message.Request() || x.answered {
		return nil
	}
	x.answered = true
	return x.request.refusal(x.giveUp(cause))
}

// filter leaves in a page of a list only what the grant could use.
func (t *toolRequest) filter(result mcp.Object) (_ mcp.Object, isList bool) {
	server := t.service.MCP
	t.mirrors().Learn(result.Get("tools"))
	for key, offers := range map[string]func(item mcp.Object) bool{
		"tools":             func(item mcp.Object) bool { return server.OffersTool(t.held, item.Text("name")) },
		"prompts":           func(item mcp.Object) bool { return server.OffersPrompt(t.held, item.Text("name")) },
		"resources":         func(item mcp.Object) bool { return server.OffersResource(t.held, item.Text("uri")) },
		"resourceTemplates": func(item mcp.Object) bool { return server.OffersTemplate(t.held, item.Text("uriTemplate")) },
	} {
		var items []json.RawMessage
		if json.Unmarshal(result.Get(key), &items) != nil {
			continue
		}
		items = slices.DeleteFunc(items, func(text json.RawMessage) bool {
			item := mcp.ParseObject(text)
			return item.Ambiguous("name", "uri", "uriTemplate") != "" || !offers(item)
		})
		result = result.With(mcp.Marshal(items), key)
		isList = true
	}
	if isList && (t.stateless || result.Get("cacheScope") != nil) {
		// A cache that grants share would undo the filter.
		result = result.With(mcp.Marshal("private"), "cacheScope")
	}
	return result, isList
}
