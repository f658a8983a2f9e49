// These tests build each SDK's package, install it in an empty project with no
// registry at hand, and run the SDK's own tests and example against the real server.
package sdk_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

var everything = []string{"api.*", "plain.read", "model.call", "tools.echo"}

func TestPython(t *testing.T) {
	const modules = "build hatchling pip pytest httpx requests mcp langgraph"
	python := testenv.Program(t, cmp.Or(os.Getenv("ZANJIR_SDK_PYTHON"), "python3"))
	const found = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1].split())))"
	if exec.Command(python, "-c", found, modules).Run() != nil {
		testenv.Missing(t, "needs a Python with %s: name one in ZANJIR_SDK_PYTHON", modules)
	}
	p := newProject(t)
	p.take("python", "source", "pyproject.toml", "src")
	p.take("python", ".", "tests", "examples")
	p.run("source", python, "-m", "build", "--no-isolation", "--wheel")
	p.run(".", python, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
	own := p.path("venv/bin/python")
	p.run(".", own, "-m", "pip", "install", "--no-index", "--disable-pip-version-check",
		"--find-links", "source/dist", "zanjir[httpx,requests]")
	p.run(".", own, "-c", `import importlib.resources as r; assert (r.files("zanjir") / "py.typed").is_file()`)

	// Each has a process of its own, since instrumenting one is for good.
	pytest := []string{own, "-m", "pytest", "-v", "--tb=short"}
	for _, name := range []string{"zanjir", "instrument", "langgraph"} {
		p.subtest(name, func(p *project) { p.Log(p.run(".", append(pytest, "tests/test_"+name+".py")...)) })
	}
	p.subtest("launched", func(p *project) { p.Log(p.launch(everything, append(pytest, "tests/test_launched.py")...)) })
	p.subtest("example", func(p *project) { p.research(own, "examples/research.py") })
}

func TestTypeScript(t *testing.T) {
	if exec.Command(testenv.Program(t, "node"), "-e", "process.exit(process.features.typescript ? 0 : 1)").Run() != nil {
		testenv.Missing(t, "needs a node that runs TypeScript, such as 24")
	}
	modules, _ := filepath.Abs("typescript/node_modules")
	if _, err := os.Stat(modules); err != nil {
		testenv.Missing(t, "needs `npm ci` in sdk/typescript")
	}
	p := newProject(t)
	p.env = append(p.env, "npm_config_offline=true", "npm_config_update_notifier=false")
	p.take("typescript", "source", "package.json", "tsconfig.json", "tsconfig.build.json", "src")
	p.take("typescript", ".", "test", "examples")
	p.must(os.Symlink(modules, p.path("source/node_modules")))
	packed := strings.Fields(p.run("source", "npm", "pack", "--silent", "--pack-destination", p.dir))
	undici := filepath.Join(modules, "undici")
	dependency := strings.TrimSpace(p.run(".", "npm", "pack", "--silent", "--ignore-scripts", undici))
	p.write("package.json", `{"type": "module"}`)
	p.run(".", "npm", "install", "--ignore-scripts", "--no-audit", "./"+packed[len(packed)-1], "./"+dependency)
	for _, name := range []string{
		"@anthropic-ai", "@langchain", "@modelcontextprotocol", "@openai", "@types", "openai", "zod",
	} {
		p.must(os.Symlink(filepath.Join(modules, name), p.path("node_modules/"+name)))
	}
	// The package's own declarations, as a user's compiler sees them.
	const user = `import { type Grant, task } from "zanjir";
import { instrument } from "zanjir/openai-agents";
instrument({ reader: { allow: ["web.read"] } });
await task("x", {}, (g: Grant) => g.token.length);`
	p.write("user.ts", user)
	p.run(".", filepath.Join(modules, ".bin/tsc"), "--noEmit", "--strict",
		"--module", "nodenext", "--types", "node", "user.ts")

	for _, name := range []string{"zanjir", "instrument", "openai-agents"} {
		p.subtest(name, func(p *project) { p.Log(p.run(".", "node", "test/"+name+".test.ts")) })
	}
	p.subtest("launched", func(p *project) { p.Log(p.launch(everything, "node", "test/launched.test.ts")) })
	p.subtest("example", func(p *project) { p.research("node", "examples/research.ts") })
}
