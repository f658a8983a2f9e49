package gateway

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

const refusalPrefix = "zanjir: "

func (t *toolRequest) refuse(w http.ResponseWriter, err error) {
	t.answer(w, problem.From(err, t.gateway.Log))
}

// answer refuses one message in the protocol's own way. A sound request gets
// HTTP 200, since many clients take any other status for the end of the session.
func (t *toolRequest) answer(w http.ResponseWriter, p *zanjir.Error) {
	m := t.message
	status := p.Status
	switch {
	case m.Code == mcp.MethodNotFound && m.Request() && t.stateless:
		status = mcp.Status(m.Code)
	case m.Code != 0 && m.Code != mcp.MethodNotFound, p.Code == string(refusal.NotFound), p.Code == string(refusal.Forbidden), p.Status == http.StatusUnauthorized:
	case m.Request():
		status = http.StatusOK
	}
	body := t.refusal(p)
	h := w.Header()
	problem.SetHeaders(h, p)
	h.Set("Content-Type", mcp.JSON)
	h.Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// refusal returns the response that stands for a problem. The denial of a tool
// is a result, which hosts show to the model, so that it can change course.
func (t *toolRequest) refusal(p *zanjir.Error) []byte {
	m := t.message
	var id json.RawMessage
	if m.Request() {
		id = json.RawMessage(m.ID)
	}
	text := refusalPrefix + p.Code + ": " + p.Detail
	switch {
	case m.Code != 0:
		return mcp.Error(id, m.Code, text, p)
	case p.Status >= http.StatusInternalServerError:
		return mcp.Error(id, mcp.InternalError, text, p)
	case m.Method != mcp.CallTool || p.Code == string(refusal.NotFound) || p.Code == string(refusal.Forbidden):
		return mcp.Error(id, mcp.Refused, text, p)
	}
	result := map[string]any{
		"isError": true,
		"content": []any{map[string]string{"type": "text", "text": text}},
		"_meta":   map[string]any{mcp.OwnPrefix + "error": p},
	}
	if t.stateless {
		result["resultType"] = "complete"
	}
	return mcp.Result(id, result)
}
