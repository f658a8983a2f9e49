package faults

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

const toolAnswerSize = 6 << 20

// answerAsATool gives one long message, which the gateway holds whole.
func answerAsATool(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, longToolAnswer())
}

var longToolAnswer = sync.OnceValue(func() string {
	return `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + strings.Repeat("x", toolAnswerSize) + `"}]}}`
})

const toolCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"dump"}}`

// callAndStall has the greedy task call a tool, and read nothing of the answer.
func (s *siege) callAndStall() {
	s.begin(s.dial(), fmt.Sprintf("POST /mcp/tools HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		len(toolCall), toolCall))
}

func TestAnswersThatOneTaskDoesNotReadTakeBoundedMemory(t *testing.T) {
	const calls = 24
	s := newSiege(t)
	before := s.level()
	for range calls {
		s.callAndStall()
	}
	must.Eventually(t, "the first answers to be held", func() bool {
		return s.arrived.Load() == calls && s.level().MiB > before.MiB+2*toolAnswerSize>>20
	})
	call := got(http.NewRequest("POST", s.URL+"/mcp/tools", strings.NewReader(toolCall)))
	call.Header = http.Header{"Zanjir-Token": {s.bystander.Token}, "Content-Type": {"application/json"}}
	wantWhole(t, got(s.HTTP.Do(call)))
	s.served()
	if held := s.level(); held.MiB > before.MiB+calls*toolAnswerSize>>21 {
		t.Errorf("the server went from %+v to %+v", before, held)
	}
	// None is lost for having had to wait.
	var answers sync.WaitGroup
	for _, conn := range s.conns {
		answers.Go(func() { wantWhole(t, got(http.ReadResponse(bufio.NewReader(conn), nil))) })
	}
	answers.Wait()
}

func wantWhole(t *testing.T, resp *http.Response) {
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); err != nil || n != int64(len(longToolAnswer())) {
		t.Errorf("the answer is %s, with %d bytes and %v", resp.Status, n, err)
	}
}

func TestFormsOfStrangersTakeBoundedMemory(t *testing.T) {
	const forms, size = 200, 1<<20 - 100
	s := newSiege(t)
	before := s.level()
	form := strings.Repeat("x", size)
	for range forms {
		conn := s.hold(fmt.Sprintf("POST /oauth/token HTTP/1.1\r\n"+
			"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n", size+1))
		go func() { _, _ = io.WriteString(conn, form) }()
	}
	must.Eventually(t, "the first forms to be held", func() bool { return s.level().MiB > before.MiB+40 })
	s.served()
	resp := got(s.HTTP.PostForm(s.URL+"/oauth/revoke", map[string][]string{"token": {s.greedy.Token}}))
	if resp.Body.Close() != nil || s.get(s.greedy.Token, "a/quick") != "403 closed" {
		t.Errorf("a revocation gets %s", resp.Status)
	}
	if held := s.level(); held.MiB > before.MiB+forms/2 {
		t.Errorf("the server went from %+v to %+v", before, held)
	}
}
