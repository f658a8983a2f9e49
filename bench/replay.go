package main

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// A recording is the tool calls of one run of a real agent, as airline-runs.jsonl has them.
type recording struct {
	Calls []struct {
		Tool      string
		Arguments json.RawMessage
	}
}

// A script is what the child that plays the agent is given.
type script struct {
	recording
	// Model and Tools are where it calls, and Prompts what it sends to the model before each tool call and after the last.
	Model, Tools string
	Prompts      [][]byte
}

// beAgent makes a child of this program an agent that follows a script. Like any program, it takes
// its proxy and its roots from the environment.
func beAgent() {
	if len(os.Args) != 3 || os.Args[1] != "play" {
		return
	}
	var s script
	check(json.Unmarshal(must(os.ReadFile(os.Args[2])), &s))
	post := func(url, answer string, body []byte) {
		request := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(body)))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Bench-Answer": {answer}}
		response := must(http.DefaultClient.Do(request))
		defer response.Body.Close()
		must(io.Copy(io.Discard, response.Body))
		if response.StatusCode != http.StatusOK {
			check(fmt.Errorf("%s answered %s", url, response.Status))
		}
	}
	for i, prompt := range s.Prompts {
		post(s.Model+"/v1/messages", "turn", prompt)
		if i < len(s.Calls) {
			post(s.Tools+"/tools/"+s.Calls[i].Tool, "record", s.Calls[i].Arguments)
		}
	}
	os.Exit(0)
}

// longestRecording returns the run with the most tool calls.
func longestRecording() recording {
	data, err := os.ReadFile(filepath.Join(os.Getenv("ZANJIR_TESTDATA"), "airline-runs.jsonl"))
	if err != nil {
		check(fmt.Errorf("%w: ZANJIR_TESTDATA must name the folder of that file", err))
	}
	var runs []recording
	for line := range bytes.Lines(data) {
		var run recording
		check(json.Unmarshal(line, &run))
		runs = append(runs, run)
	}
	return slices.MaxFunc(runs, func(a, b recording) int { return len(a.Calls) - len(b.Calls) })
}

// replay times a whole recorded run over HTTPS, directly and under `zanjir run`. The model answers at once.
func replay(r *rig) {
	s := script{recording: longestRecording()}
	for i := range len(s.Calls) + 1 {
		s.Prompts = append(s.Prompts, prompt(20_000+3000*i))
	}
	upstream := httptest.NewTLSServer(provider())
	defer upstream.Close()
	roots := r.write("upstream.pem", "%s", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw}))
	g := r.agentHome("home/.zanjir", upstream.URL, roots)
	self := must(os.Executable())
	player := func(name, model, tools string) []string {
		s.Model = model
		s.Tools = tools
		return []string{self, "play", r.write("home/work/"+name, "%s", must(json.Marshal(s)))}
	}
	direct := player("direct.json", upstream.URL, upstream.URL)
	confined := append([]string{self, "run", "--allow", "anthropic.messages", "--allow", "api.call", "--"},
		player("confined.json", "https://api.anthropic.com", "https://api.example")...)
	home := filepath.Join(r.dir, "home")
	run := func(args []string) time.Duration {
		cmd := exec.CommandContext(r.ctx, args[0], args[1:]...)
		cmd.Dir = filepath.Join(home, "work")
		cmd.Env = []string{"HOME=" + home, "ZANJIR_HOME=" + home + "/.zanjir", "SSL_CERT_FILE=" + roots, "BENCH_AS_ZANJIR="}
		return timed(1, func(int) {
			if out, err := cmd.CombinedOutput(); err != nil {
				check(fmt.Errorf("%w: %s", err, out))
			}
		})[0]
	}
	var alone, through []time.Duration
	for range 4 * *rounds {
		alone = append(alone, run(direct))
		through = append(through, run(confined))
	}
	g.checkRecords(len(through) * (len(s.Calls) + len(s.Prompts)))
	heading(fmt.Sprintf("A run of %d model calls and %d tool calls: median (least–most) of %d", len(s.Prompts), len(s.Calls), len(alone)),
		"how", "ms")
	row("directly", spread(alone, ms, "%.0f"))
	row("under `zanjir run`, confined", spread(through, ms, "%.0f"))
}
