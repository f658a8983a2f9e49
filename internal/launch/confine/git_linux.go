package confine

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// openRepository makes the git folder of the working folder real, where it lies
// outside: above a subfolder, or in the main checkout of a worktree or a submodule.
func (v *view) openRepository() error {
	v.disarmAfterKilledRun()
	if v.real(v.Folder) && !exists(filepath.Join(v.Folder, ".git")) {
		if err := v.watchForNewRepository(); err != nil {
			return err
		}
	}
	// A repository of the whole home, or above it, is not this project's.
	for top := v.Folder; top != "/" && !within(v.home, top); top = filepath.Dir(top) {
		if !exists(filepath.Join(top, ".git")) {
			continue
		}
		// Even in a temporary folder, the rest of the checkout is no scratch.
		if v.at(top).Access == layered {
			v.set(top, readOnly)
		}
		dir := gitFolder(top)
		if dir != "" && exists(filepath.Join(dir, "HEAD")) && v.at(dir).Access != writable {
			v.set(dir, writable)
		}
		return v.protectCheckout(top)
	}
	return nil
}

// gitFolder returns the folder that holds a checkout's objects and configuration.
// A command may have written the file that points to it, so it must point back.
func gitFolder(top string) string {
	name := filepath.Join(top, ".git")
	info, err := os.Lstat(name)
	if err != nil || info.IsDir() {
		return name
	}
	dir := pointer(name, "gitdir:")
	if pointer(filepath.Join(dir, "gitdir"), "") == name && filepath.Base(filepath.Dir(dir)) == "worktrees" {
		return filepath.Dir(filepath.Dir(dir))
	}
	for _, checkout := range gitSetting(filepath.Join(dir, "config"), worktreeSetting) {
		if from(dir, checkout) == top {
			return dir
		}
	}
	return ""
}

// readSmall returns the content of a plain file, which a named pipe is not.
func readSmall(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	data, _ := os.ReadFile(path)
	return string(data)
}

// pointer returns the real path that a file of git's names.
func pointer(file, prefix string) string {
	return from(filepath.Dir(file), strings.TrimSpace(strings.TrimPrefix(readSmall(file), prefix)))
}

// from returns the real path of a name that may be relative to a folder.
func from(folder, name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(folder, name)
	}
	return resolve(name)
}

func setting(key string) *regexp.Regexp {
	return regexp.MustCompile(`(?im)^[ \t]*` + key + `[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])`)
}

var (
	worktreeSetting = setting("worktree")
	hooksSetting    = setting("hooksPath")
	includeSetting  = setting("path")
)

func gitSetting(config string, key *regexp.Regexp) (values []string) {
	for _, match := range key.FindAllStringSubmatch(readSmall(config), -1) {
		values = append(values, match[1])
	}
	return values
}

// gitPath returns the real path of a name in git's configuration.
func (v *view) gitPath(folder, name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return from(v.home, rest)
	}
	return from(folder, name)
}

// usersGitConfigs returns the files that configure git in every repository.
func (v *view) usersGitConfigs() (files []string) {
	for _, name := range []string{".gitconfig", ".config/git/config", "$GIT_CONFIG_GLOBAL", "/etc/gitconfig"} {
		files = append(files, v.expand(name)...)
	}
	return files
}

// included returns the files that some configurations include, at any depth and on any condition.
func (v *view) included(configs ...string) []string {
	const most = 100
	all := slices.Clone(configs)
	for i := 0; i < len(all) && len(all) < most; i++ {
		for _, name := range gitSetting(all[i], includeSetting) {
			if file := v.gitPath(filepath.Dir(all[i]), name); !slices.Contains(all, file) {
				all = append(all, file)
			}
		}
	}
	return all[len(configs):]
}

// protectCheckout protects whatever tells git what to run in a checkout.
func (v *view) protectCheckout(top string) error {
	name := filepath.Join(top, ".git")
	if !isFolder(name) {
		v.protect(name)
	}
	v.held = append(v.held, trail(name, maxLinks)...)
	dir := gitFolder(top)
	if isFolder(name) {
		dir = resolve(name)
	}
	if dir == "" {
		return nil
	}
	users := v.usersGitConfigs()
	for _, file := range v.included(users...) {
		if v.real(file) {
			if err := v.reserve(file, placeholderText); err != nil {
				return err
			}
		}
	}
	configs := append(users, filepath.Join(dir, "config"))
	for _, config := range append(configs, v.included(configs...)...) {
		for _, hooks := range gitSetting(config, hooksSetting) {
			if err := v.reserve(v.gitPath(top, hooks), ""); err != nil {
				return err
			}
		}
	}
	return v.protectGitFolder(dir)
}

// bareRepository reports whether a folder with these entries is one that git would take for a repository.
func bareRepository(entries []os.DirEntry) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == name })
	}
	return has("HEAD") && has("objects") && has("refs")
}

func (v *view) protectGitFolder(dir string) error {
	if !v.real(dir) || !exists(filepath.Join(dir, "HEAD")) || withinAny(dir, v.namedGitFolders()) {
		return nil
	}
	config := filepath.Join(dir, "config")
	// With a commondir, git would take its hooks and configuration from another folder.
	names := map[string]string{"hooks": "", "config": placeholderText, "commondir": sameFolder}
	perWorktree := strings.Contains(strings.ToLower(readSmall(config)), "worktreeconfig")
	if perWorktree {
		names["config.worktree"] = placeholderText
	}
	for name, content := range names {
		if err := v.reserve(filepath.Join(dir, name), content); err != nil {
			return err
		}
	}
	for _, file := range v.included(config) {
		if err := v.reserve(file, placeholderText); err != nil {
			return err
		}
	}
	for _, hook := range readSome(filepath.Join(dir, "hooks"), searchBudget) {
		if hook.Type() == os.ModeSymlink {
			v.protect(filepath.Join(dir, "hooks", hook.Name()))
		}
	}
	for _, checkout := range gitSetting(config, worktreeSetting) {
		v.protect(filepath.Join(from(dir, checkout), ".git"))
	}
	for _, entry := range readSome(filepath.Join(dir, "worktrees"), searchBudget) {
		worktree := filepath.Join(dir, "worktrees", entry.Name())
		v.protect(filepath.Join(worktree, "commondir"))
		if !perWorktree {
			continue
		}
		if err := v.reserve(filepath.Join(worktree, "config.worktree"), placeholderText); err != nil {
			return err
		}
	}
	return v.protectSubmodules(filepath.Join(dir, "modules"))
}

// namedGitFolders are those that --write names, and so opens whole.
func (v *view) namedGitFolders() (named []string) {
	for _, path := range v.Write {
		if filepath.Base(path) == ".git" {
			named = append(named, path)
		}
	}
	return named
}

// protectSubmodules finds git folders at any depth, since a submodule's name may have slashes.
func (v *view) protectSubmodules(folder string) error {
	for _, entry := range readSome(folder, searchBudget) {
		protect := v.protectSubmodules
		dir := filepath.Join(folder, entry.Name())
		if !entry.IsDir() {
			continue
		} else if exists(filepath.Join(dir, "HEAD")) {
			protect = v.protectGitFolder
		}
		if err := protect(dir); err != nil {
			return err
		}
	}
	return nil
}
