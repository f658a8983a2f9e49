package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// What is run or obeyed later, when a person or another agent opens a project.
var (
	// reserved names are protected in the working folder even if they do not exist yet.
	reserved = strings.Fields(`.claude .codex .gemini .cursor .vscode .idea .zed .devcontainer .mcp.json .envrc`)
	// obeyed names are protected where they exist.
	obeyed = append(strings.Fields(`.windsurf .continue .roo .kiro .opencode opencode.json .aider.conf.yml
		.devcontainer.json .direnv .mise.toml mise.toml .nvim.lua .exrc .dir-locals.el .husky .githooks
		.pre-commit-config.yaml lefthook.yml .lefthook.yml`), reserved...)
)

// startupFiles are what a shell or git reads from the home, each with a content that changes nothing.
var startupFiles = map[string]string{
	".profile": "", ".bashrc": "", ".bash_aliases": "", ".bash_logout": "", ".gitconfig": "",
	".zshenv": "", ".zprofile": "", ".zshrc": "", ".zlogin": "",
	".bash_login":   ". ~/.profile\n",
	".bash_profile": ". ~/.bash_login\n",
}

// searchBudget is how many names are read in the search for projects below a folder,
// nearest first. It keeps the start quick in a folder of any size.
const searchBudget = 3000

// protectProjects keeps the command from changing what would later run outside the cell.
func (v *view) protectProjects() error {
	if v.home != "" && v.real(v.home) && !withinAny(v.home, v.Write) {
		if err := v.protectHome(); err != nil {
			return err
		}
	}
	if v.real(v.Folder) {
		for _, name := range reserved {
			if err := v.reserve(filepath.Join(v.Folder, name), ""); err != nil {
				return err
			}
		}
		v.layerAgentSettings()
	}
	if err := v.openRepository(); err != nil {
		return err
	}
	for _, folder := range append([]string{v.Folder}, v.Write...) {
		if err := v.protectBelow(folder); err != nil {
			return err
		}
	}
	if program, err := os.Executable(); err == nil {
		v.protect(program)
	}
	return nil
}

// protect makes a name read-only if it is real, and what it links to.
func (v *view) protect(name string) {
	if slices.Contains(v.Write, resolve(name)) {
		return
	}
	v.held = append(v.held, trail(name, maxLinks)...)
	if path := resolve(name); v.real(path) && exists(path) && !within(v.Folder, path) {
		v.set(path, readOnly)
	}
}

// protectBelow protects the projects in a folder, and in those below it.
func (v *view) protectBelow(top string) error {
	budget := searchBudget
	for queue := []string{top}; len(queue) > 0 && budget > 0; queue = queue[1:] {
		folder := queue[0]
		if !v.real(folder) {
			continue
		}
		names := readSome(folder, budget)
		budget -= len(names) + 10
		if bareRepository(names) {
			if err := v.protectGitFolder(folder); err != nil {
				return err
			}
		}
		var found []string
		for _, entry := range names {
			if name := entry.Name(); name == ".git" || slices.Contains(obeyed, name) {
				found = append(found, name)
			} else if entry.IsDir() && name[0] != '.' && name != "node_modules" {
				queue = append(queue, filepath.Join(folder, name))
			}
		}
		if budget <= 0 { // The list may have been cut short.
			missing := func(name string) bool { return !exists(filepath.Join(folder, name)) }
			found = slices.DeleteFunc(append([]string{".git"}, obeyed...), missing)
		}
		for _, name := range found {
			if name != ".git" {
				v.protect(filepath.Join(folder, name))
			} else if err := v.protectCheckout(folder); err != nil {
				return err
			}
		}
	}
	return nil
}

func readSome(folder string, most int) []fs.DirEntry {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(most)
	return entries
}

// layerAgentSettings lets Claude Code write its project's folder, in private. It
// saves permissions there, and its sandbox makes mount points there.
func (v *view) layerAgentSettings() {
	path := filepath.Join(v.Folder, ".claude")
	if v.nested() || v.rules[path].Path == "" || v.rules[path].Access != readOnly || !isFolder(path) {
		return
	}
	v.layer(path, lasting)
	v.noteWrites(v.rules[path].upper(), path, func(string) bool { return true })
}

// protectHome is for a working folder that holds the home. Its dot-folders and
// dot-files are still layered, each by itself.
func (v *view) protectHome() error {
	for name, content := range startupFiles {
		if err := v.reserve(filepath.Join(v.home, name), placeholderText+content); err != nil {
			return err
		}
	}
	for _, name := range []string{".config", ".local", ".ssh", ".pki", ".claude", ".codex"} {
		if err := v.reserve(filepath.Join(v.home, name), ""); err != nil {
			return err
		}
	}
	entries, _ := os.ReadDir(v.home)
	for _, entry := range entries {
		name := filepath.Join(v.home, entry.Name())
		if entry.Name()[0] != '.' || entry.Name() == ".git" {
			continue
		}
		v.protect(name)
		path := resolve(name)
		info, err := os.Stat(path)
		if r, ruled := v.rules[path]; ruled && r.Access == readOnly && err == nil && !v.nested() {
			if info.IsDir() {
				v.layer(path, lasting)
			} else if info.Mode().IsRegular() {
				v.layer(path, passing)
			}
		}
	}
	return nil
}
