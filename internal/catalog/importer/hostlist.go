package importer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

// A HostList is the list of MCP servers of a host, such as Claude Code, Cursor, VS Code or Codex.
type HostList struct {
	Servers []*HostServer

	file string
	// section is the key that the servers are under.
	section string
	isTOML  bool
}

// A Host is the place where a list is read.
type Host struct {
	// Folder is the working one, and Home is the user's.
	Folder, Home string
	LookupEnv    func(name string) (string, bool)
	// LooksSecret judges a variable.
	LooksSecret func(name, value string) bool
}

var (
	listKey        = regexp.MustCompile(`"(mcpServers|context_servers)"\s*:|"servers"\s*:\s*\{`)
	descriptionKey = regexp.MustCompile(`(?m)"(openapi|swagger|discoveryVersion)"\s*:\s*["\d]|^(openapi|swagger) *:`)
	tomlTable      = regexp.MustCompile(`(?m)^\[mcp_servers[.\]]`)
	hujsonPlace    = regexp.MustCompile(`line (\d+), column (\d+)`)
)

func isTOML(file string, text []byte) bool {
	return strings.EqualFold(filepath.Ext(file), ".toml") || tomlTable.Match(text)
}

// IsHostList tells a host's list from the description of an API, even if it is broken.
func IsHostList(file string, data []byte) bool {
	text := textfile.Decode(data)
	named := strings.HasSuffix(file, "mcp.json")
	return !descriptionKey.Match(text) && (named || isTOML(file, text) || listKey.Match(text))
}

// ReadHostList reads a list. An error gives its cause and place, and quotes no value.
func ReadHostList(file string, data []byte, h Host) (*HostList, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: a list of servers is at most %d MiB", file, MaxSize>>20)
	}
	text := []byte(plainSpace.Replace(string(textfile.Decode(data))))
	list := &HostList{file: file, isTOML: isTOML(file, text)}
	doc := &document{file: file}
	read := doc.readCommentedJSON
	if list.isTOML {
		read = doc.readTOML
	}
	if err := read(text); err != nil {
		return nil, err
	}
	root := value{doc: doc, data: doc.root}
	project := h.projectOf(file)
	taken := map[string]bool{}
	for _, section := range []value{
		root.get("mcpServers"), root.get("servers"), root.get("mcp").get("servers"), root.get("context_servers"),
		root.get("mcp_servers"), root.lenient().get("projects").get(h.Folder).get("mcpServers"),
	} {
		for _, key := range section.keys() {
			list.section = section.at[len(section.at)-1]
			s := h.readServer(key, section.get(key), project)
			if taken[s.Name] {
				s.leaveOut("another server has the name %s too: rename one", s.Name)
			}
			taken[s.Name] = true
			list.Servers = append(list.Servers, s)
		}
	}
	if doc.err == nil && list.Servers == nil {
		return nil, errors.New(file + ": it lists no MCP server under mcpServers, servers or mcp_servers: " +
			"give the file that does")
	}
	return list, doc.err
}

// projectOf returns the folder in which the host starts the commands of a list.
func (h Host) projectOf(file string) string {
	folder := filepath.Dir(file)
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(h.Folder, folder)
	}
	if strings.HasPrefix(filepath.Base(folder), ".") {
		folder = filepath.Dir(folder)
	}
	if folder == h.Home || file == os.Stdin.Name() {
		return h.Folder
	}
	return folder
}

// readCommentedJSON takes the comments and last commas that editors allow.
func (d *document) readCommentedJSON(text []byte) error {
	standard, err := hujson.Standardize(append(text, '\n'))
	if err != nil {
		// Its own message may quote a secret.
		place := hujsonPlace.ReplaceAllString(hujsonPlace.FindString(err.Error()), ":$1:$2")
		return fmt.Errorf("%s%s: this is not valid JSON: check the quotes, commas and brackets there", d.file, place)
	}
	if err := d.readJSON(standard); err != nil {
		return err
	}
	if repeat, found := jsonwalk.Trim(standard).RepeatedKey(6); found {
		return fmt.Errorf("%s: %.200q is given twice: keep one", d.file, repeat.Key)
	}
	return nil
}

func (d *document) readTOML(text []byte) error {
	var root map[string]any
	err := toml.Unmarshal(text, &root)
	d.root = root
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntax.Position()
		return fmt.Errorf("%s:%d:%d: this is not valid TOML: %.200s", d.file, line, column,
			strings.TrimPrefix(err.Error(), "toml: "))
	} else if err != nil {
		return fmt.Errorf("%s: %w", d.file, err)
	}
	return nil
}

// Entries returns what to put in the host's list, so that it reaches these servers through zanjir.
// A coding agent is started with `zanjir run`, and shares that task. For any other host, each entry opens one.
func (l *HostList) Entries(servers []*HostServer) string {
	var entries []string
	for _, s := range servers {
		entries = append(entries, l.entry(s))
	}
	if l.isTOML {
		return strings.Join(entries, "\n")
	}
	return fmt.Sprintf("{%q: {\n%s\n}}\n", l.section, strings.Join(entries, ",\n"))
}

// SharesTask reports whether the list's host is one that `zanjir run` starts.
func (l *HostList) SharesTask() bool {
	name := filepath.Base(l.file)
	return l.isTOML || name == ".mcp.json" || name == ".claude.json"
}

func (l *HostList) entry(s *HostServer) string {
	key := string(mcp.Marshal(s.Key))
	switch {
	case l.isTOML:
		if s.Key == s.Name {
			key = s.Name
		}
		return fmt.Sprintf("[mcp_servers.%s]\ncommand = \"zanjir\"\nargs = [\"mcp\", %q]\n"+
			"env_vars = [\"ZANJIR_URL\", \"ZANJIR_TOKEN\", \"ZANJIR_STEP\"]\n", key, s.Name)
	case l.SharesTask():
		return fmt.Sprintf(`  %s: {"command": "zanjir", "args": ["mcp", %q],`+"\n"+
			`    "env": {"ZANJIR_URL": "${ZANJIR_URL}", "ZANJIR_TOKEN": "${ZANJIR_TOKEN}"}}`, key, s.Name)
	}
	return fmt.Sprintf(`  %s: {"command": "zanjir", "args": ["run", "--allow", %q, "--", "zanjir", "mcp", %q]}`,
		key, s.Name+".*", s.Name)
}
