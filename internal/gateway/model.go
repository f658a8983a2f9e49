package gateway

import (
	"context"
	"io"
	"mime"
	"net/http"

	"github.com/zanjir/zanjir/internal/agent/answer"
	"github.com/zanjir/zanjir/internal/agent/known"
	"github.com/zanjir/zanjir/internal/agent/place"
	"github.com/zanjir/zanjir/internal/task"
)

// A modelCall is a request whose answer is read as it passes, for the tool calls that it asks for.
type modelCall struct {
	*place.Turn
	api string
	// answer is nil until the model has begun to answer.
	answer *answer.Reader
}

// declineSocket answers a client that would send its model calls as frames, where none could be
// judged or counted. On this status it sends each as a request, at once.
func declineSocket(w http.ResponseWriter) {
	http.Error(w, "zanjir: model calls do not go over a WebSocket here: send each as a POST", http.StatusUpgradeRequired)
}

// listen returns an answer's body, which it reads on the way.
func (m *modelCall) listen(resp *http.Response) io.ReadCloser {
	if resp.StatusCode/100 != 2 {
		return resp.Body
	}
	// Some servers leave a stream's type out.
	media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	m.answer = answer.NewReader(known.Dialect(m.api), media == "text/event-stream" || media == "")
	if coding := resp.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		m.answer.Unreadable = true // It was asked for plain.
		m.Read(&m.answer.Answer)
		return resp.Body
	}
	return &heardBody{ReadCloser: resp.Body, call: m, left: resp.ContentLength}
}

// A heardBody notes each tool call before the agent can see it.
type heardBody struct {
	io.ReadCloser
	call *modelCall
	// left counts the bytes to come, if that is known. The agent acts on the last of them, without waiting for more.
	left int64
}

func (b *heardBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	a := b.call.answer
	a.Feed(p[:n])
	b.left -= int64(n)
	if b.left == 0 || err == io.EOF {
		a.Close()
	}
	b.call.Read(&a.Answer)
	return n, err
}

// usage returns the tokens that the call has used, as far as its answer says.
func (m *modelCall) usage() task.Usage {
	if m.answer == nil {
		return task.Usage{}
	}
	return task.Usage{InputTokens: m.answer.InputTokens, OutputTokens: m.answer.OutputTokens, Partial: !m.answer.Counted}
}

// endModelCall closes the grant of a sub-agent whose last answer this was.
func (g *Gateway) endModelCall(id task.ID, m *modelCall) {
	var heard *answer.Answer
	if m.answer != nil {
		heard = &m.answer.Answer
	}
	finished := m.End(heard)
	if len(finished) == 0 {
		return
	}
	// If this fails, they end with their agent.
	if closed, err := g.Authority.CloseFinished(context.Background(), id, finished); err == nil {
		m.Closed(closed)
	}
}
