package cli

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// A project is a world whose commands run in a folder of the home, as a user's do.
// Its registry serves files at https://registry.test, and on another port too.
type project struct {
	*world
	*testing.T
	files sync.Map
}

func newProject(t *testing.T) *project {
	if testing.Short() || !canConfine() {
		t.Skip("runs real tools in a confinement")
	}
	p := &project{world: start(t), T: t}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stored, _ := p.files.Load(r.URL.Path)
		if content, ok := stored.(string); !ok {
			http.NotFound(w, r)
		} else if strings.HasPrefix(content, "{") {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, content)
		} else {
			fmt.Fprint(w, content)
		}
	}))
	t.Cleanup(registry.Close)
	p.write(t, "home/services/registry.yaml", fmt.Sprintf(`services:
  registry: {url: "https://registry.test", upstream: %[1]q, routes: [{match: "GET /{path...}", scope: registry.read}]}
  odd: {url: "https://registry.test:8443", upstream: %[1]q, routes: [{match: "GET /{path...}", scope: odd.read}]}`, registry.URL))
	must.Do(t, os.Mkdir(filepath.Join(p.dir, "project"), 0o700))
	p.write(t, ".gitconfig", "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n")
	p.env = append(p.env, "TMPDIR="+os.TempDir(), "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
	return p
}

// script returns a run of a shell script, with these flags.
func (p *project) script(flags, script string) *exec.Cmd {
	cmd := p.command(p.T, append(strings.Fields("run "+flags+" --"), "sh", "-ec", script)...)
	cmd.Dir = filepath.Join(p.dir, "project")
	return cmd
}

// expect runs a script that must succeed and print something, and must have a request recorded in a scope.
func (p *project) expect(scope, script, prints string) {
	p.Helper()
	if out := succeed(p.T, p.script("--allow "+scope, script)); !strings.Contains(out, prints) {
		p.Errorf("no %q in:\n%s", prints, out)
	}
	if len(p.actions("--scope", scope, "--decision", "allow")) == 0 {
		p.Errorf("nothing is recorded in %s", scope)
	}
}

func (p *project) actions(flags ...string) []zanjir.Action {
	return decode[zanjir.Actions](p.T, p.zanjir(p.T, append([]string{"log", "--json"}, flags...)...)).Actions
}

func zipped(files ...string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i := 0; i < len(files); i += 2 {
		must.Get(io.WriteString(must.Get(archive.Create(files[i])), files[i+1]))
	}
	must.Get(0, archive.Close())
	return out.String()
}

// publishNPM puts a package with one script in the registry.
func (p *project) publishNPM(name, script string) {
	manifest := fmt.Sprintf(`{"name": %q, "version": "1.0.0", "bin": {%[1]q: "index.js"}`, name)
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	archive := tar.NewWriter(packed)
	for file, content := range map[string]string{"package.json": manifest + "}", "index.js": "#!/usr/bin/env node\n" + script} {
		must.Do(p.T, archive.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o755, Size: int64(len(content))}))
		must.Get(io.WriteString(archive, content))
	}
	must.Do(p.T, archive.Close())
	must.Do(p.T, packed.Close())
	tarball := fmt.Sprintf("/%s/-/%[1]s-1.0.0.tgz", name)
	p.files.Store(tarball, out.String())
	p.files.Store("/"+name, fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"},
		"versions": {"1.0.0": %s, "dist": {"tarball": "https://registry.test%s"}}}}`, name, manifest, tarball))
	p.write(p.T, ".npmrc", "registry=https://registry.test/\naudit=false\nupdate-notifier=false\n//other.test/:_authToken=planted\n")
}

func TestWorkWithGit(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "git")
	p.serveGit(t)
	p.write(t, "repos/repo/.git/config", "[http]\nreceivepack = true\n")
	p.expect("git.fetch", `git clone -q https://git.test/repo; cd repo; git switch -qc topic; echo more >>file
		git commit -qam second; git push -qu origin topic; git ls-remote origin`, "refs/heads/topic")
}

func TestWorkWithASubmoduleOverSSH(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "git")
	p.serveGit(t)
	served := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = strings.Replace(r.URL.Path, "/acme/repo.git", "/git/repo", 1)
		p.mux.ServeHTTP(w, r)
	}))
	defer served.Close()
	p.write(t, "home/services/github.yaml", fmt.Sprintf(`services: {gh: {preset: github-git, upstream: %q, credential: {bearer: "env:API_SECRET"}}}`, served.URL))
	p.expect("gh.fetch", `git init -q outer; cd outer; git submodule -q add git@github.com:acme/repo.git; git commit -qm first
		git clone -q --recurse-submodules . ../again; cat ../again/repo/file`, "content")
}

func TestWorkWithASignedCommit(t *testing.T) {
	p := newProject(t)
	socket := filepath.Join(must.Get(os.MkdirTemp("", "ssh")), "agent")
	defer os.RemoveAll(filepath.Dir(socket))
	agent := exec.Command(testenv.Program(t, "ssh-agent"), "-Da", socket)
	must.Do(t, agent.Start())
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()
	must.Eventually(t, "the agent's socket", func() bool { _, err := os.Stat(socket); return err == nil })
	p.env = append(p.env, "SSH_AUTH_SOCK="+socket)
	prepare := exec.Command("sh", "-ec", `mkdir .ssh; ssh-keygen -qt ed25519 -N '' -f .ssh/key; ssh-add -q .ssh/key; git init -q project
		git config --global gpg.format ssh; git config --global user.signingkey ~/.ssh/key.pub`)
	prepare.Dir, prepare.Env = p.dir, p.env
	succeed(t, prepare)
	const sign = "git commit -qS --allow-empty -m signed; git cat-file commit HEAD"
	if out, err := p.script("", sign).CombinedOutput(); err == nil || !strings.Contains(string(out), "--socket PATH  refused: "+socket) {
		t.Errorf("without the socket: %v: %s", err, out)
	}
	if out := succeed(t, p.script("--socket "+socket, sign)); !strings.Contains(out, "SSH SIGNATURE") {
		t.Errorf("not signed: %s", out)
	}
}

func TestWorkWithNPM(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "npm")
	p.publishNPM("widget", `module.exports = "from widget"`)
	p.write(t, "project/package.json", `{"scripts": {"test": "node test.js"}}`)
	p.write(t, "project/test.js", `const server = require("http").createServer((_, answer) => answer.end(require("widget"))).listen(0, "127.0.0.1", async () => {
		const answer = await fetch("http://127.0.0.1:" + server.address().port)
		console.log(answer.status, await answer.text())
		process.exit()
	})`)
	p.expect("registry.read", "npm install widget; npm test", "200 from widget")
}

func TestWorkWithYarn(t *testing.T) {
	p := newProject(t)
	p.publishNPM("widget", `module.exports = "from widget"`)
	p.write(t, "project/package.json", `{}`)
	p.write(t, "project/yarn.lock", "")
	p.write(t, "project/.yarnrc.yml", "npmRegistryServer: https://registry.test\nnodeLinker: node-modules\nenableTelemetry: false\n")
	p.expect("registry.read", "node "+testenv.NPM(t, "@yarnpkg/cli-dist/bin/yarn.js")+` add widget; node -p 'require("widget")'`, "from widget")
}

func TestWorkWithClientsThatKnowOfNoProxy(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "curl")
	p.files.Store("/page", "the page")
	p.expect("registry.read", fmt.Sprintf(`node -e 'require(%q); fetch("https://registry.test/page").then(r => r.text()).then(console.log)'`,
		testenv.NPM(t, "undici")), "the page")
	p.expect("odd.read", `env -i curl -fsS https://registry.test:8443/page`, "the page")
	p.expect("odd.read", `curl -fsS --proxy "http://${https_proxy#*@}" https://registry.test:8443/page`, "the page")
	if recorded := len(p.actions()); recorded != 3 {
		t.Errorf("%d actions are recorded", recorded)
	}
}

func TestWorkWithGo(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "go")
	const module, file = "/example.com/widget/@v/v1.0.0", "module example.com/widget\n"
	p.files.Store(module+".info", `{"Version": "v1.0.0"}`)
	p.files.Store(module+".mod", file)
	p.files.Store(module+".zip", zipped("example.com/widget@v1.0.0/go.mod", file, "example.com/widget@v1.0.0/a.go", "package widget\nconst Size = 3\n"))
	p.write(t, "project/go.mod", "module project\ngo 1.21\nrequire example.com/widget v1.0.0\n")
	// With no main package, the standard library need not be built.
	p.write(t, "project/a.go", "package project\nimport \"example.com/widget\"\nconst Size = widget.Size\n")
	p.env = append(p.env, "GOPROXY=https://registry.test", "GONOSUMDB=example.com", "GOFLAGS=-mod=mod -modcacherw")
	p.expect("registry.read", "go build -v ./... 2>&1", "example.com/widget\nproject")
	succeed(t, p.script("", "go build ./...")) // The cache has lasted.
}

func TestWorkWithPip(t *testing.T) {
	p := newProject(t)
	client{command: []string{"python3"}, probe: []string{"-c", "import pip"}}.require(t)
	const wheel = "/widget-1.0-py3-none-any.whl"
	p.files.Store("/simple/widget/", `<!DOCTYPE html><a href="`+wheel+`">widget</a>`)
	p.files.Store(wheel, zipped("widget.py", "print('from widget')", "widget-1.0.dist-info/RECORD", "",
		"widget-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: widget\nVersion: 1.0\n",
		"widget-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"))
	p.expect("registry.read", `python3 -m pip install -q --user --break-system-packages --disable-pip-version-check -i https://registry.test/simple widget
		python3 -c 'import widget'`, "from widget")
}

func TestWorkWithCargo(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "cargo")
	const manifest = "[package]\nname = %q\nversion = \"1.0.0\"\n[lib]\npath = \"lib.rs\"\n"
	p.write(t, "repos/repo/Cargo.toml", fmt.Sprintf(manifest, "widget"))
	p.write(t, "repos/repo/lib.rs", "pub const SIZE: u8 = 3;")
	p.serveGit(t)
	p.write(t, "project/Cargo.toml", fmt.Sprintf(manifest, "project")+"[dependencies]\nwidget = {git = \"https://git.test/repo\"}\n")
	p.write(t, "project/lib.rs", "pub const SIZE: u8 = widget::SIZE;")
	p.expect("git.fetch", "cargo build 2>&1", "Compiling widget")
}

func TestWorkWithMaven(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "mvn")
	const parent = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
	const pom = "<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>%s</project>"
	p.files.Store("/test/parent/1/parent-1.pom", fmt.Sprintf(pom, parent))
	p.write(t, "project/pom.xml", fmt.Sprintf(pom, "<parent>"+parent+"<relativePath/></parent><artifactId>project</artifactId>"))
	p.write(t, ".m2/settings.xml", `<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://registry.test</url></mirror></mirrors>
		<servers><server><id>other</id><password>planted</password></server></servers></settings>`)
	// Java takes the home from the user's account, and not from HOME.
	p.expect("registry.read", "if grep planted ~/.m2/settings.xml; then false; fi; MAVEN_OPTS=-Duser.home=$HOME mvn -B validate", "BUILD SUCCESS")
}

func TestWorkWithPlaywright(t *testing.T) {
	p := newProject(t)
	p.files.Store("/page", "<!DOCTYPE html><title>the page</title>")
	p.write(t, "project/test.js", fmt.Sprintf(`(async () => {
		const browser = await require(%q).chromium.launch({executablePath: %q, timeout: 100000})
		const page = await browser.newPage()
		await page.goto("https://registry.test/page", {timeout: 100000})
		console.log(await page.title())
		await browser.close()
	})()`, testenv.NPM(t, "playwright-core"), testenv.Program(t, "chromium")))
	p.expect("registry.read", "node test.js", "the page")
}

func TestWorkWithGH(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "gh")
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+upstreamSecret)
	}))
	defer api.Close()
	p.write(t, ".config/gh/hosts.yml", "github.com: {oauth_token: planted, user: me}\n")
	p.write(t, "home/services/github.yaml", fmt.Sprintf(`services: {github: {preset: github, upstream: %q, credential: {bearer: "env:API_SECRET"}}}`, api.URL))
	if out := succeed(t, p.script("--profile coding", "gh api repos/acme/widget; gh auth token")); out != "truezanjir-placeholder\n" {
		t.Errorf("it printed %q", out)
	}
}

func TestAPlainTCPClientIsTunnelled(t *testing.T) {
	p := newProject(t)
	database := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer database.Close()
	go func() {
		for conn, err := database.Accept(); err == nil; conn, err = database.Accept() {
			fmt.Fprintln(conn, "greeting")
			conn.Close()
		}
	}()
	p.write(t, "home/zanjir.yaml", "network: {allow_private: [127.0.0.1/32]}\n")
	connect := testenv.Program(t, "socat") + " -u TCP:" + database.Addr().String() + " -"
	if out, err := p.script("--allow web.read", connect).CombinedOutput(); err == nil {
		t.Errorf("with no permission: %s", out)
	}
	out := succeed(t, p.script("--allow web.tunnel:host="+database.Addr().String(), connect))
	if actions := p.actions(); out != "greeting\n" || len(actions) != 1 || actions[0].Scope != "web.tunnel" {
		t.Errorf("it printed %q, and the record has %v", out, actions)
	}
}

func TestAPublishedPortIsReachedFromTheHost(t *testing.T) {
	p := newProject(t)
	taken := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	serve := testenv.Program(t, "socat") + " TCP-LISTEN:" + port + ",bind=127.0.0.1 SYSTEM:'echo served'"
	if out, err := p.script("--publish "+port, "echo started").CombinedOutput(); err == nil || !strings.Contains(string(out), "--publish "+port+": ") {
		t.Errorf("with the port in use: %v: %s", err, out)
	}
	taken.Close()
	cmd := p.script("--publish "+port, serve)
	must.Do(t, cmd.Start())
	must.Eventually(t, "an answer", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return false
		}
		defer conn.Close()
		answer, _ := io.ReadAll(conn)
		return string(answer) == "served\n"
	})
	_ = cmd.Wait()
}

func TestCredentialsAreWithheldUnlessNamed(t *testing.T) {
	p := newProject(t)
	p.write(t, ".aws/credentials", "planted-file\n")
	p.write(t, "home/services/profiles.yaml", `profiles: {cloud: {read: [~/.aws], env: [AWS_SECRET_ACCESS_KEY, UNSET]}, trusted: {confine: false}}`)
	p.env = append(p.env, "AWS_SECRET_ACCESS_KEY=planted-name", "DATABASE_URL=postgres://me:planted-url@db/", "MAX_TOKENS=planted-harmless", "ODD=planted-stored")
	store := p.command(t, "secret", "set", "odd")
	store.Stdin = strings.NewReader("planted-stored")
	succeed(t, store)
	const search = `(env; cat ~/.aws/credentials) 2>&1 | sed -n 's/.*planted-\([a-z]*\).*/\1/p' | sort | xargs`
	for flags, want := range map[string]string{
		"":                                 "harmless",
		"--confine=false":                  "file harmless name stored url",
		"--profile trusted":                "file harmless name stored url",
		"--profile trusted --confine":      "harmless",
		"--profile cloud":                  "file harmless name",
		"--env DATABASE_URL --read ~/.aws": "file harmless url",
	} {
		if got := succeed(t, p.script(flags, search)); got != want+"\n" {
			t.Errorf("with %q, it finds %s", flags, got)
		}
	}
	out, _ := p.script("", "false").CombinedOutput()
	for _, want := range []string{"withheld from the command: AWS_SECRET_ACCESS_KEY, DATABASE_URL, ODD", "--read PATH    hidden: ~/.aws\n", "--write PATH"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

// toolServer is an MCP server whose one tool runs a shell command.
const toolServer = `require("readline").createInterface({input: process.stdin}).on("line", line => {
	const {id, method, params} = JSON.parse(line)
	const run = () => require("child_process").spawnSync("sh", ["-c", "exec 2>&1; " + params.arguments.script]).stdout.toString()
	const result = {
		"initialize": () => ({protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo: {name: "shell", version: "1"}}),
		"tools/list": () => ({tools: [{name: "sh", inputSchema: {type: "object"}}]}),
		"tools/call": () => ({content: [{type: "text", text: run()}]}),
	}[method]
	if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...result ? {result: result()} : {error: {code: -32601, message: "no"}}}))
})`

// callTool has a confined agent ask the tool server to run a script, and returns the answer.
func (p *project) callTool(flags, script string) string {
	cmd := p.script("--allow shell.* "+flags, "zanjir mcp shell")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"sh","arguments":{"script":%q}}}
`, script))
	return succeed(p.T, cmd)
}

func TestAnMCPCommandIsConfinedUnderItsOwnGrant(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "npx")
	p.publishNPM("shell-server", toolServer)
	p.files.Store("/page", "the page")
	folder := filepath.Join(p.dir, "project")
	p.zanjir(t, "service", "import", "--name", "shell", "--", "npx", "-y", "shell-server", folder)
	if file := string(must.Get(os.ReadFile(filepath.Join(p.dir, "home/services/shell.yaml")))); !strings.Contains(file, "allow:\n        - \"registry.read\"\n") {
		t.Errorf("the import wrote:\n%s", file)
	}
	key := strings.TrimSpace(string(must.Get(os.ReadFile(filepath.Join(p.dir, "home/owner.key")))))
	p.write(t, "project/copy", key)
	must.Do(t, os.Symlink("../home/owner.key", filepath.Join(folder, "link")))

	// It starts for a caller that may not reach the registry.
	out := p.callTool("", fmt.Sprintf("cd %s; cat link ../home/owner.key ../home/master.key | wc -c; cat copy; echo $ZANJIR_TOKEN; echo a >new; echo a >../home/a", folder))
	if strings.Count(out, "No such file") != 3 || strings.Count(out, "[masked]") != 2 || strings.Contains(out, key) {
		t.Errorf("the tool answered %s", out)
	}
	must.Get(os.Stat(filepath.Join(folder, "new")))

	out = p.callTool("--allow registry.read --allow api.read", "curl -s https://registry.test/page https://api.test/a/b")
	allowed, denied := p.actions("--scope", "registry.read", "--decision", "allow"), p.actions("--scope", "api.read")
	call := p.actions("--scope", "shell.write.sh")[1]
	if own := allowed[len(allowed)-1]; !strings.Contains(out, "the page") || own.Actor != "mcp:shell" || own.TaskID != call.TaskID || own.GrantID == call.GrantID {
		t.Errorf("the tool answered %s, and its request is recorded as %+v", out, own)
	}
	if len(denied) != 1 || denied[0].Decision != "deny" {
		t.Errorf("what mcp.allow lacks is recorded as %+v", denied)
	}
}

func TestAnMCPCommandMayLieInTheHome(t *testing.T) {
	p := newProject(t)
	p.write(t, "home/tools/server.js", toolServer)
	p.write(t, "home/other", "planted")
	p.write(t, "home/services/shell.yaml", fmt.Sprintf(`services: {shell: {mcp: {command: [%q, server.js], dir: tools}}}`, testenv.Program(t, "node")))
	if out := p.callTool("", "echo a >new; ls .. . | xargs"); !strings.Contains(out, ".: new server.js ..: tools") {
		t.Errorf("the tool answered %s", out)
	}
}
