package gateway

import (
	"crypto/hmac"
	"encoding/json"
	"strings"

	"github.com/zanjir/zanjir/internal/mcp"
)

// This file lets a client's response through only if the server has asked for it.
//
// One node remembers what was asked. Among several, the response may come to any,
// so the id that the client sees carries a seal, which each of them can check.

// sealsIDs reports whether a response may come to another node. A command's session stays on its own.
func (t *toolRequest) sealsIDs() bool { return t.gateway.Shared && t.service.MCP.Command == nil }

func (t *toolRequest) sealRequest(session string, id json.RawMessage) string {
	return t.seal("request " + session + " " + mcp.Key(id))
}

// await notes a request of the server's. It returns that, or its cancellation, as the client is to see it.
func (x *toolExchange) await(m mcp.Message, text []byte) []byte {
	t := x.request
	path := []string{"id"}
	if m.Method == mcp.Cancelled {
		path = []string{"params", "requestId"}
	}
	id := m.Get(path...)
	switch {
	case id == nil:
	case t.sealsIDs():
		return m.With(mcp.Marshal(t.sealRequest(x.session, id)+"."+string(id)), path...).JSON()
	case m.Request():
		x.gateway.awaited.add(t.holder.Task, t.sealRequest(x.session, id), t.service.MCP.Timeout)
	}
	return text
}

// takeAwaited reports whether the server awaits this response, and gives it the id that the server knows.
func (t *toolRequest) takeAwaited() bool {
	if !t.sealsIDs() {
		return t.gateway.awaited.take(t.holder.Task, t.sealRequest(t.session, json.RawMessage(t.message.ID)))
	}
	response := mcp.ParseObject(t.body)
	seal, id, _ := strings.Cut(response.Text("id"), ".")
	if !json.Valid([]byte(id)) || !hmac.Equal([]byte(seal), []byte(t.sealRequest(t.session, json.RawMessage(id)))) {
		return false
	}
	t.body = response.With(json.RawMessage(id), "id").JSON()
	return true
}
