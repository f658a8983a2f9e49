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

func TestPython(t *testing.T) {
	const modules = "build hatchling pip pytest httpx requests mcp langgraph"
	python := testenv.Program(t, cmp.Or(os.Getenv("ZANJIR_SDK_PYTHON"), "python3"))
	if exec.Command(python, "-c", "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1].split())))", modules).Run() != nil {
		testenv.Missing(t, "needs a Python with %s: name one in ZANJIR_SDK_PYTHON", modules)
	}
	p := newProject(t)
	p.take("python", "source", "pyproject.toml", "src")
	p.take("python", ".", "tests", "examples")
	p.run("source", python, "-m", "build", "--no-isolation", "--wheel")
	p.run(".", python, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
	own := p.path("venv/bin/python")
	p.run(".", own, "-m", "pip", "install", "--no-index", "--disable-pip-version-check", "--find-links", "source/dist", "zanjir[httpx,requests]")
	p.run(".", own, "-c", `import importlib.resources as r; assert (r.files("zanjir") / "py.typed").is_file()`)

	t.Log(p.run(".", own, "-m", "pytest", "-v", "--tb=short", "tests"))
	p.research(own, "examples/research.py")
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
	dependency := strings.TrimSpace(p.run(".", "npm", "pack", "--silent", "--ignore-scripts", filepath.Join(modules, "undici")))
	p.must(os.WriteFile(p.path("package.json"), []byte(`{"type": "module"}`), 0o600))
	p.run(".", "npm", "install", "--ignore-scripts", "--no-audit", "./"+packed[len(packed)-1], "./"+dependency)
	for _, name := range []string{"@langchain", "@modelcontextprotocol", "@types", "zod"} {
		p.must(os.Symlink(filepath.Join(modules, name), p.path("node_modules/"+name)))
	}
	// The package's own declarations, as a user's compiler sees them.
	p.must(os.WriteFile(p.path("user.ts"), []byte(`import { type Grant, task } from "zanjir"; await task("x", {}, (g: Grant) => g.token.length);`), 0o600))
	p.run(".", filepath.Join(modules, ".bin/tsc"), "--noEmit", "--strict", "--module", "nodenext", "--types", "node", "user.ts")

	t.Log(p.run(".", "node", "--test", "test/zanjir.test.ts"))
	p.research("node", "examples/research.ts")
}
