package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A ToolServer is an MCP server at the URL in its options, or else a command.
type ToolServer struct {
	Options
	Command []string
	// AnyFields lets a name in Fields be that of no argument, as when they are meant for several servers.
	AnyFields bool
	// Dir is the command's working folder, if it needs one.
	Dir string
	// Env maps the command's variables to their sources.
	Env map[string]string
	// Allow is what the command's own requests may do.
	Allow       []string
	Confinement zanjir.Confinement

	// headers, credentials and the two lists of tools come from a host's list of servers.
	headers      map[string]string
	credentials  []placedSecret
	only, except []string
}

// A placedSecret is the name of a stored secret, and where it is sent.
type placedSecret struct {
	auth
	secret string
}

// Draft returns a file that says only how to reach the server.
func (s ToolServer) Draft() []byte {
	var f file
	f.line("services:\n  %q:\n    mcp:", s.Name)
	if s.Command == nil {
		f.line("      url: %q", s.URL)
	} else {
		var words []string
		for _, word := range s.Command {
			words = append(words, strconv.Quote(word))
		}
		f.line("      command: [%s]", strings.Join(words, ", "))
	}
	if s.Dir != "" {
		f.line("      dir: %q", s.Dir)
	}
	if s.Confinement.Off {
		f.line("      confine: false")
	}
	lists := map[string][]string{
		"allow": s.Allow, "write": s.Confinement.Write, "read": s.Confinement.Read, "socket": s.Confinement.Socket,
	}
	for _, key := range sortedKeys(lists) {
		for i, item := range lists[key] {
			if i == 0 {
				f.line("      %s:", key)
			}
			f.line("        - %q", item)
		}
	}
	f.mapping("env", s.Env)
	f.mapping("headers", s.headers)
	var credentials []string
	if s.Secret != "" {
		credentials = append(credentials, auth{}.credential(s.Secret))
	}
	for _, c := range s.credentials {
		credentials = append(credentials, c.credential(c.secret))
	}
	if len(credentials) == 1 {
		f.line("    credential: %s", credentials[0])
	} else if credentials != nil {
		f.line("    credential: [%s]", strings.Join(credentials, ", "))
	}
	return []byte(f.String())
}

func (f *file) mapping(key string, values map[string]string) {
	if len(values) > 0 {
		f.line("      %s:", key)
	}
	for _, name := range sortedKeys(values) {
		f.line("        %q: %q", name, values[name])
	}
}

var (
	notInScope  = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	argumentKey = regexp.MustCompile(`^[^.\[\]\s*]+$`)
)

// Import gives each of a server's tools a scope of its own. That is under
// NAME.read if the server says that the tool only reads, and else under NAME.write.
func (s ToolServer) Import(tools []json.RawMessage) (*Result, error) {
	r := &Result{}
	inputs := map[string]bool{}
	taken := map[string]string{}
	var lines []string
	for i, text := range tools {
		tool := mcp.ParseObject(text)
		op := &operation{id: tool.Text("name"), inputs: map[string]string{}}
		access := "write"
		if string(tool.Get("annotations", "readOnlyHint")) == "true" {
			access = "read"
		}
		word := strings.Trim(notInScope.ReplaceAllString(op.id, "_"), "_")
		switch op.scope = s.Name + "." + access + "." + word; {
		case op.id == "":
			op.id = fmt.Sprint("tool ", i+1)
			op.why = "it has no name"
		case slices.Contains(s.except, op.id), s.only != nil && !slices.Contains(s.only, op.id):
			op.why = "the host's list turns it off"
		case word == "" || !permission.ValidScope(op.scope):
			op.why = "no scope can be made of its name: give it one under tools"
		case taken[word] != "":
			op.why = fmt.Sprintf("its scope could not be told from that of %q: give it one under tools", taken[word])
		}
		if op.why != "" {
			r.LeftOut = append(r.LeftOut, Omission{op.id, op.why})
			continue
		}
		for _, property := range tool.Object("inputSchema", "properties") {
			if argumentKey.MatchString(property.Key) {
				op.inputs[property.Key] = "args." + property.Key
				inputs[property.Key] = true
			}
		}
		effect := ""
		if access == "read" {
			effect = ", effect: read"
		}
		line := fmt.Sprintf("      %q: {scope: %s%s%s}", op.id, op.scope, effect, op.fields(s.Fields))
		if len(op.inputs) > 0 {
			line += "  " + comment("takes "+strings.Join(sortedKeys(op.inputs), ", "))
		}
		taken[word] = op.id
		lines = append(lines, line)
	}
	r.Routed = len(lines)
	if r.Routed == 0 {
		return nil, errors.New("the server lists no tool that can have a scope: for its resources and prompts alone, write the service with mcp and without tools")
	}
	for _, name := range s.Fields {
		switch {
		case s.AnyFields, inputs[name]:
		case len(inputs) == 0:
			return nil, errors.New("no tool has an argument: leave out --field")
		default:
			return nil, fmt.Errorf("no tool has the argument %.100q; the nearest is %s", name, permission.Nearest(name, sortedKeys(inputs)))
		}
	}
	slices.Sort(lines)
	var f file
	f.line("# Imported from the MCP server's own list. Which tools only read is the server's word: check it.")
	f.line("%s    tools:\n%s", s.Draft(), strings.Join(lines, "\n"))
	f.omissions(r.LeftOut)
	r.Config = []byte(f.String())
	return r, nil
}
