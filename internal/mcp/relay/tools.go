package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/zanjir/zanjir/internal/mcp"
)

// maxListed bounds the pages of a list, and its items, since a server may never end it.
const maxListed = 10_000

// Tools is a client itself: it returns all the tools of the server at a URL, whatever its revision.
func Tools(ctx context.Context, transport http.RoundTripper, url string) ([]json.RawMessage, error) {
	r := &Relay{URL: url, out: io.Discard, HTTP: &http.Client{
		Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	tools, err := r.listInSession(ctx)
	if err == nil {
		return tools, nil
	}
	// Second, since an older server may never answer a request that comes before initialize.
	r.session.set(state{}, nil)
	tools, stateless := r.list(ctx, map[string]any{"_meta": map[string]any{
		mcp.VersionKey: mcp.FirstStateless, "io.modelcontextprotocol/clientCapabilities": struct{}{}, "io.modelcontextprotocol/clientInfo": self,
	}})
	if stateless != nil {
		return nil, err
	}
	return tools, nil
}

var self = map[string]string{"name": "zanjir", "version": "1"}

func (r *Relay) listInSession(ctx context.Context) ([]json.RawMessage, error) {
	result, err := r.ask(ctx, mcp.Initialize, 0, map[string]any{"protocolVersion": "2025-11-25", "capabilities": struct{}{}, "clientInfo": self})
	if err != nil {
		return nil, err
	}
	s := state{r.session.get().id, result.Text("protocolVersion")}
	r.session.set(s, nil)
	if s.id != "" {
		defer r.leave(ctx)
	}
	resp, err := r.send(ctx, http.MethodPost, s, nil, mcp.Notification(mcp.Initialized).JSON())
	if err != nil {
		return nil, err
	}
	_ = resp.Body.Close()
	return r.list(ctx, map[string]any{})
}

func (r *Relay) list(ctx context.Context, params map[string]any) (tools []json.RawMessage, _ error) {
	for page := 1; page <= maxListed && len(tools) <= maxListed; page++ {
		result, err := r.ask(ctx, "tools/list", page, params)
		if err != nil {
			return nil, err
		}
		var more []json.RawMessage
		if json.Unmarshal(result.Get("tools"), &more) != nil {
			return nil, errors.New("its answer to tools/list holds no list of tools")
		}
		tools = append(tools, more...)
		params["cursor"] = result.Text("nextCursor")
		if params["cursor"] == "" {
			return tools, nil
		}
	}
	return nil, fmt.Errorf("its list of tools is past the limit of %d tools or pages", maxListed)
}

func (r *Relay) ask(ctx context.Context, method string, id int, params any) (mcp.Object, error) {
	line := mcp.Notification(method).With(mcp.Marshal(id), "id").With(mcp.Marshal(params), "params").JSON()
	m, _ := mcp.Parse(line)
	s := r.session.get()
	resp, err := r.send(ctx, http.MethodPost, s, r.mirrors.Headers(m), line)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL
	}
	if method == mcp.Initialize {
		s.id = resp.Header.Get(mcp.SessionHeader)
		r.session.set(s, nil)
	}
	var response mcp.Message
	if err = r.receive(ctx, s, resp, func(m mcp.Message) { response = m }, true); err == nil && response.Get("result") == nil {
		err = fmt.Errorf("it refused %s: %.200s", method, response.Text("error", "message"))
	}
	return response.Object.Object("result"), err
}
