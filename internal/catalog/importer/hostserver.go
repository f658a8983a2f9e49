package importer

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
)

// A HostServer is one entry of a HostList.
type HostServer struct {
	ToolServer
	// Key is the host's name for it.
	Key string
	// Secrets maps the names of its secrets to their values. One that the list does not give is "".
	Secrets map[string]string
	// Variables names the user's secret variables whose values the list would give it.
	Variables []string
	// Why is the reason to leave it out, if there is one.
	Why string

	host    Host
	project string
}

func (s *HostServer) leaveOut(format string, args ...any) {
	s.Why = cmp.Or(s.Why, fmt.Sprintf(format, args...))
}

// RenameSecret gives one of its secrets another name.
func (s *HostServer) RenameSecret(from, to string) {
	for name, source := range s.Env {
		if source == "secret:"+from {
			s.Env[name] = "secret:" + to
		}
	}
	for i, c := range s.credentials {
		if c.secret == from {
			s.credentials[i].secret = to
		}
	}
}

func (h Host) readServer(key string, v value, project string) *HostServer {
	s := &HostServer{Key: key, Secrets: map[string]string{}, host: h, project: project}
	s.Name = strings.Trim(notInScope.ReplaceAllString(key, "-"), "-")
	s.Env = map[string]string{}
	s.headers = map[string]string{}
	for _, list := range []string{"enabled_tools", "includeTools"} {
		if v.has(list) {
			s.only = append([]string{}, v.get(list).texts()...)
		}
	}
	s.except = slices.Concat(v.get("disabled_tools").texts(), v.get("disabledTools").texts(),
		v.get("excludeTools").texts())
	if v.get("disabled").text() == "true" || v.get("enabled").text() == "false" {
		s.leaveOut("it is turned off")
	}
	if !catalog.ValidServiceName(s.Name) {
		s.leaveOut("its name cannot be a service's: rename it, with up to 64 letters, digits, _ and -")
	}
	if v.has("envFile") {
		s.leaveOut("zanjir reads no envFile: put its variables under env")
	}
	switch address := cmp.Or(v.get("httpUrl").text(), v.get("url").text(), v.get("serverUrl").text()); {
	case v.has("command"):
		s.readCommand(v)
	case address != "":
		s.readURL(address)
		s.readHeaders(v)
	default:
		v.fail("a server has a command or a url: give one")
	}
	return s
}

// literal is text, without the trimming that a name can bear.
func literal(v value) string {
	switch data := v.data.(type) {
	case string:
		return data
	case float64:
		return strconv.FormatFloat(data, 'f', -1, 64)
	}
	return v.text()
}

// IsRelative reports whether a word of a command is a path that says it is relative, as ./server.js does.
func IsRelative(word string) bool {
	first, _, _ := strings.Cut(filepath.ToSlash(word), "/")
	return first == "." || first == ".."
}

func (s *HostServer) readCommand(v value) {
	for _, item := range v.get("env_vars").items() {
		// Codex passes those that are set.
		name := item.lenient().text()
		if value, set := s.host.LookupEnv(name); set {
			s.setVariable(name, expansion{text: value})
		}
	}
	for _, name := range v.get("env").keys() {
		s.setVariable(name, s.expand(literal(v.get("env").get(name))))
	}
	words := []string{v.get("command").text()}
	for _, item := range v.get("args").items() {
		words = append(words, literal(item))
	}
	// Cursor takes a whole command line as the command.
	if _, err := os.Stat(s.expand(words[0]).text); err != nil && len(words) == 1 {
		words = strings.Fields(words[0])
	}
	before := ""
	for _, word := range words {
		s.Command = append(s.Command, s.readWord(before, word))
		before = word
	}
	if len(s.Command) == 0 || s.Command[0] == "" {
		s.leaveOut("its command is empty: name a program")
		return
	}
	if strings.TrimSuffix(filepath.Base(s.Command[0]), ".exe") == "zanjir" && slices.Contains(s.Command, "mcp") {
		s.leaveOut("it goes through zanjir already")
	}
	s.findFolder(s.readWord("", v.get("cwd").text()))
}

// findFolder keeps a command out of the project, where an agent may plant a package, unless it needs to be there.
func (s *HostServer) findFolder(given string) {
	if given != "" {
		s.Dir = credential.Path(given, s.project)
		return
	}
	for i, word := range s.Command {
		path := filepath.Join(s.project, word)
		_, missing := os.Stat(path)
		onPath := i == 0 && word == filepath.Base(word)
		if missing == nil && filepath.IsLocal(word) && path != s.project && !onPath && s.project != s.host.Home {
			s.Dir = s.project
		}
		if IsRelative(word) {
			s.Command[i] = path
		}
	}
}

// readWord expands a word of a command, in which no secret can be hidden.
func (s *HostServer) readWord(before, word string) string {
	// The command reads such a variable itself, as mcp-remote does.
	if match := reference.FindStringSubmatch(word); match != nil && s.Env[match[2]] != "" {
		return word
	}
	e := s.expand(word)
	name, value, assigns := strings.Cut(e.text, "=")
	if !assigns {
		value = e.text
		name = flagName.FindString(before)
	}
	_, missing := os.Stat(value)
	if missing == nil || len(value) < 8 {
		name = ""
	}
	random := missing != nil && s.isSecret("", expansion{text: pinned.ReplaceAllString(e.text, "")})
	if e.unset != "" {
		s.leaveOut("its command needs %s, which has no value here: set it, or write the value", e.unset)
	} else if e.secret || random || s.holdsSecret(name, value) || s.holdsSecret("", e.text) {
		s.leaveOut("its command line holds a secret, which only a variable can take from the store: " +
			"move it under env or, to keep it in the service's file, import it with -- COMMAND")
	}
	return e.text
}

var (
	flagName = regexp.MustCompile(`^--[\w-]+$`)
	// opaque matches what only a machine would write.
	opaque = regexp.MustCompile(`[A-Za-z0-9]{24,}`)
	// pinned matches a digest or a commit that names a version.
	pinned = regexp.MustCompile(`(@sha256:|[@#])[0-9a-f]{40,64}`)
	// sourceLike matches a text that a service's file would take for a source.
	sourceLike = regexp.MustCompile(`^\s*(secret|env|file|exec):`)
)

func (s *HostServer) holdsSecret(name, value string) bool {
	return s.host.LooksSecret(strings.ReplaceAll(name, "-", "_"), value) || credential.Redactor{}.Text(value) != value
}

// isSecret is holdsSecret for what can be stored, where a wrong yes costs little.
func (s *HostServer) isSecret(name string, e expansion) bool {
	random := strings.ContainsAny(opaque.FindString(e.text), "0123456789") && !filepath.IsAbs(e.text)
	return e.unset != "" || e.text != "" && (e.secret || random || s.holdsSecret(name, e.text))
}

// store gives a secret a name that no list can make another service's.
func (s *HostServer) store(name string, e expansion) string {
	name = "mcp." + s.Name + "." + strings.ToLower(notInScope.ReplaceAllString(name, "-"))
	for _, taken := s.Secrets[name]; taken; _, taken = s.Secrets[name] {
		name += "_"
	}
	s.Secrets[name] = e.text
	if e.unset != "" {
		s.Secrets[name] = ""
	}
	return name
}

func (s *HostServer) setVariable(name string, e expansion) {
	s.Env[name] = e.text
	if s.isSecret(name, e) || sourceLike.MatchString(e.text) {
		s.Env[name] = "secret:" + s.store(name, e)
	}
}

func (s *HostServer) send(place auth, name string, e expansion) {
	s.credentials = append(s.credentials, placedSecret{place, s.store(name, e)})
}

func (s *HostServer) readURL(address string) {
	base, query, _ := strings.Cut(address, "?")
	e := s.expand(base)
	u, err := url.Parse(e.text)
	secret := func(segment string) bool { return s.isSecret("", expansion{text: segment}) }
	switch {
	case e.unset != "":
		s.leaveOut("its url needs %s, which has no value here: set it, or write the value", e.unset)
		return
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		s.leaveOut("its url is no http or https address: give its streamable HTTP one")
		return
	case slices.ContainsFunc(strings.Split(u.Path, "/"), secret), e.secret && u.User == nil:
		s.leaveOut("its url holds a secret, which only a header or a query can take from the store: " +
			"move it there or, to keep it in the service's file, import it with --mcp URL")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		s.send(auth{kind: "basic"}, "password", expansion{text: u.User.Username() + ":" + password})
		u.User = nil
	}
	var kept []string
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, text, _ := strings.Cut(pair, "=")
		if plain, err := url.QueryUnescape(text); err == nil {
			text = plain
		}
		if e := s.expand(text); s.isSecret(name, e) {
			s.send(auth{"query", name}, name, e)
		} else {
			kept = append(kept, s.expand(pair).text)
		}
	}
	u.RawQuery = strings.Join(kept, "&")
	s.URL = u.String()
}

func (s *HostServer) readHeaders(v value) {
	given := map[string]string{}
	for _, headers := range []value{v.get("headers"), v.get("http_headers")} {
		for _, name := range headers.keys() {
			given[http.CanonicalHeaderKey(name)] = headers.get(name).text()
		}
	}
	for _, name := range v.get("env_http_headers").keys() {
		variable := v.get("env_http_headers").get(name).text()
		if _, set := s.host.LookupEnv(variable); set {
			given[http.CanonicalHeaderKey(name)] = "${" + variable + "}"
		}
	}
	if v.has("bearer_token") {
		given["Authorization"] = "Bearer " + v.get("bearer_token").text()
	}
	if variable := v.get("bearer_token_env_var").text(); variable == "ZANJIR_TOKEN" {
		s.leaveOut("it goes through zanjir already")
	} else if variable != "" {
		given["Authorization"] = "Bearer ${" + variable + "}"
	}
	for _, name := range sortedKeys(given) {
		e := s.expand(given[name])
		scheme, token, _ := strings.Cut(e.text, " ")
		switch {
		case strings.Contains(given[name], "ZANJIR_TOKEN"):
			s.leaveOut("it goes through zanjir already")
		case name == "Authorization" && strings.EqualFold(scheme, "Bearer"):
			e.text = token
			s.send(auth{}, "token", e)
		case name == "Authorization" || s.isSecret(name, e):
			s.send(auth{"header", name}, name, e)
		case name != "Accept" && name != "Content-Type" && !strings.HasPrefix(name, "Mcp-"):
			s.headers[name] = e.text
		}
	}
}

// An expansion is a text with its references filled in.
type expansion struct {
	text string
	// unset is the first reference that has no value, and secret says that one was to a secret.
	unset  string
	secret bool
}

// reference matches ${NAME}, ${NAME:-DEFAULT}, ${env:NAME} and ${input:NAME}.
var reference = regexp.MustCompile(`\$\{(?:(\w+):)?(\w[\w.-]*)(:-[^}]*)?\}`)

func (s *HostServer) expand(text string) (e expansion) {
	folders := map[string]string{"workspaceFolder": s.project, "CLAUDE_PROJECT_DIR": s.project, "userHome": s.host.Home}
	e.text = reference.ReplaceAllStringFunc(text, func(whole string) string {
		match := reference.FindStringSubmatch(whole)
		name := match[2]
		value, set := folders[name]
		if !set && (match[1] == "" || match[1] == "env") {
			value, set = s.host.LookupEnv(name)
		}
		if fallback, given := strings.CutPrefix(match[3], ":-"); given && value == "" {
			value = fallback
		} else if !set {
			e.unset = cmp.Or(e.unset, whole)
		}
		if s.host.LooksSecret(name, value) {
			e.secret = true
			if set && !slices.Contains(s.Variables, name) {
				s.Variables = append(s.Variables, name)
			}
		}
		return value
	})
	return e
}
