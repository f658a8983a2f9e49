package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// noRepository names the mark of a run that began in a folder with no repository.
const noRepository = "no-repository"

// watchForNewRepository disarms, when the run ends, a repository that it made in the working
// folder. A mark in the slot has the next run do that if this one's launcher is killed.
func (v *view) watchForNewRepository() error {
	dir := filepath.Join(v.Folder, ".git")
	if v.slot == nil { // A child shares its parent's layers.
		v.atEnd = append(v.atEnd, func() []string { return disarm(dir) })
		return nil
	}
	mark := filepath.Join(v.slot.dir, noRepository)
	v.atEnd = append(v.atEnd, func() []string {
		defer os.Remove(mark)
		return disarm(dir)
	})
	return os.WriteFile(mark, nil, 0o600)
}

// disarmAfterKilledRun finishes what watchForNewRepository began in the slot's last run.
func (v *view) disarmAfterKilledRun() {
	if v.slot == nil || os.Remove(filepath.Join(v.slot.dir, noRepository)) != nil {
		return
	}
	notes := disarm(filepath.Join(v.Folder, ".git"))
	v.atEnd = append(v.atEnd, func() []string { return notes })
}

// harmless matches the lines of git's configuration that make it run nothing and read no other file.
var harmless = regexp.MustCompile(`(?i)^\s*(?:[#;].*|\[(?:core|user|extensions|(?:remote|branch|submodule)(?: "[^"]*")?)\]|` +
	`(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|objectformat|` +
	`refstorage|name|email|url|fetch|remote|merge|rebase|active)\s*=[^\\]*)?\s*$`)

// disarm switches off whatever git would run in a repository that the command made
// in the working folder. A mount cannot protect that without making git init fail.
func disarm(dir string) (notes []string) {
	info, err := os.Lstat(dir)
	if err != nil {
		return nil
	}
	disable := func(path string) {
		if exists(path) && removeAll(path+".disabled") == nil && os.Rename(path, path+".disabled") == nil {
			notes = append(notes, fmt.Sprintf("git would obey %s, which is new, so it is now %[1]s.disabled", path))
		}
	}
	if !info.IsDir() {
		disable(dir)
		return notes
	}
	// The placeholder of another run that is still going must stay.
	if common := filepath.Join(dir, "commondir"); resolve(common) != common || readSmall(common) != sameFolder {
		disable(common)
	}
	hooks := filepath.Join(dir, "hooks")
	if resolve(hooks) != hooks {
		disable(hooks)
	}
	entries, _ := os.ReadDir(hooks)
	for _, hook := range entries {
		if !strings.Contains(hook.Name(), ".") {
			disable(filepath.Join(hooks, hook.Name()))
		}
	}
	config := filepath.Join(dir, "config")
	var kept strings.Builder
	if resolve(config) == config {
		for line := range strings.Lines(readSmall(config)) {
			if harmless.MatchString(line) {
				kept.WriteString(line)
			}
		}
	}
	if info, err := os.Lstat(config); err == nil && (!info.Mode().IsRegular() || info.Size() != int64(kept.Len())) {
		disable(config)
		_ = create(config, kept.String()) // Without one, git runs nothing either.
	}
	return notes
}
