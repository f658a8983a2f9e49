package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// The test binary is also the tool server that the gateway runs as a command.
func TestMain(m *testing.M) {
	switch os.Getenv("PLAY") {
	case "tools":
		fmt.Println("a greeting that is no message")
		fmt.Fprintln(os.Stderr, "starting with", os.Getenv("API_KEY"))
		_ = toolServer(nil).Run(context.Background(), &sdk.StdioTransport{})
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
		time.Sleep(2 * time.Minute)
	default:
		os.Exit(m.Run())
	}
}

// seen is what the tool echo says it was sent.
type seen struct {
	Arguments string
	Meta      map[string]any
	Header    http.Header
	Environ   []string
	PID       int
}

// told returns what the gateway said in a header or, to a command, in _meta.
func (s seen) told(name string) string {
	inMeta, _ := s.Meta["zanjir/"+name].(string)
	return inMeta + s.Header.Get("Zanjir-"+name)
}

func text(format string, args ...any) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

// toolServer is built on the official SDK. It reports to events, if there are any, what its tool hang does.
func toolServer(events chan<- string) *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "tools", Version: "1"}, nil)
	type request = *sdk.CallToolRequest
	add := func(name string, run func(context.Context, request, seen) *sdk.CallToolResult) {
		schema := json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)
		s.AddTool(&sdk.Tool{Name: name, InputSchema: schema}, func(ctx context.Context, r request) (*sdk.CallToolResult, error) {
			got := seen{Arguments: string(r.Params.Arguments), Meta: r.Params.Meta, PID: os.Getpid()}
			if r.Extra != nil && r.Extra.Header != nil {
				got.Header = r.Extra.Header
			} else {
				got.Environ = os.Environ()
			}
			return run(ctx, r, got), nil
		})
	}
	echo := func(_ context.Context, _ request, got seen) *sdk.CallToolResult {
		return text("%s", must.Get(json.Marshal(got)))
	}
	add("echo", echo)
	add("write", echo)
	add("unlisted", echo)
	add("fail", func(context.Context, request, seen) *sdk.CallToolResult { return &sdk.CallToolResult{IsError: true} })
	add("big", func(context.Context, request, seen) *sdk.CallToolResult { return text("%s", bigText()) })
	add("die", func(context.Context, request, seen) *sdk.CallToolResult { os.Exit(3); return nil })
	add("hang", func(ctx context.Context, r request, _ seen) *sdk.CallToolResult {
		if token := r.Params.GetProgressToken(); token != nil {
			_ = r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: 1})
		}
		select {
		case <-ctx.Done():
			if events != nil {
				events <- "cancelled"
			}
		case <-time.After(forever):
		}
		return text("too late")
	})
	add("grow", func(context.Context, request, seen) *sdk.CallToolResult {
		add("grown", echo)
		return text("done")
	})
	add("fork", func(context.Context, request, seen) *sdk.CallToolResult {
		child := exec.Command(os.Args[0])
		child.Env, child.Stdout = []string{"PLAY=stubborn"}, os.Stdout
		must.Get(0, child.Start())
		return text("%d %d", os.Getpid(), child.Process.Pid)
	})
	// In a session, the SDK makes these two requests in mid-call. Without one, the client calls again.
	add("consult", func(_ context.Context, r request, _ seen) *sdk.CallToolResult {
		if answers := r.Params.InputResponses; len(answers) == 2 {
			return text("%s", must.Get(json.Marshal(answers)))
		}
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{
			"user":  &sdk.ElicitParams{Message: "Which seat?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"seat":{"type":"string"}}}`)},
			"model": &sdk.CreateMessageParams{MaxTokens: 9, Messages: []*sdk.SamplingMessage{{Role: "user", Content: &sdk.TextContent{Text: "Which meal?"}}}}, //nolint:staticcheck // Servers still sample.
		}}
	})
	add("roots", func(ctx context.Context, r request, _ seen) *sdk.CallToolResult {
		list, err := r.Session.ListRoots(ctx, nil) //nolint:staticcheck // Servers still ask.
		return text("%s %v", must.Get(json.Marshal(list)), err)
	})
	// As a tool proxy, it fetches a path of the gateway under the grant that it was given.
	add("fetch", func(_ context.Context, r request, got seen) *sdk.CallToolResult {
		var args struct{ Gateway, Path string }
		must.Get(0, json.Unmarshal(r.Params.Arguments, &args))
		if got.Header == nil {
			args.Gateway = os.Getenv("ZANJIR_URL")
		}
		return text("%s", onward(args.Gateway+args.Path, got.told("token"), fmt.Sprint(got)))
	})
	for _, name := range []string{"public", "secret"} {
		uri := "doc://" + name + "/page"
		read := func(_ context.Context, r *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
			return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: r.Params.URI, Text: name}}}, nil
		}
		s.AddResource(&sdk.Resource{Name: name, URI: uri}, read)
		s.AddResourceTemplate(&sdk.ResourceTemplate{Name: name, URITemplate: "doc://" + name + "/{page}"}, read)
		s.AddPrompt(&sdk.Prompt{Name: name}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
			return &sdk.GetPromptResult{Description: name}, nil
		})
	}
	return s
}

func bigText() string { return strings.Repeat("0123456789abcdé\n", 10<<20/17+1) }

// A hopReport is what a tool proxy says of a call. Reversed, a token passes the gateway's masking.
type hopReport struct {
	Status                  int
	Token                   string
	TokenReversed, Reversed string
}

func reverse(s string) string {
	b := []byte(s)
	for i, j := 0, len(b)-1; i < j; i, j = i+1, j-1 {
		b[i], b[j] = b[j], b[i]
	}
	return string(b)
}

func onward(url, token, received string) []byte {
	req := must.Get(http.NewRequest("GET", url, nil))
	req.Header.Set("Zanjir-Token", token)
	resp := must.Get((&http.Transport{DisableKeepAlives: true}).RoundTrip(req))
	defer resp.Body.Close()
	must.Get(io.Copy(io.Discard, resp.Body))
	return must.Get(json.Marshal(hopReport{resp.StatusCode, token, reverse(token), reverse(received)}))
}
