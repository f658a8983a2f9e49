package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// An access is what a cell may do with a path.
type access int

const (
	readOnly access = iota
	writable
	// layered paths read as they are, and their writes go to a private layer.
	layered
	// hidden paths are absent if a layer holds them, and otherwise empty.
	hidden
)

// A rule holds for a path and all below it that has no rule of its own. The path
// has no link in it, but may end in one.
type rule struct {
	Path   string
	Access access
	// Source is a file that is shown in the path's place.
	Source string
	// Layer is the folder that takes a layered folder's writes.
	Layer string
	// InMemory is set where that folder's file system cannot hold a layer.
	InMemory bool
	// Content is what is left of a hidden file.
	Content []byte
	// Scratch lets the command write in a hidden folder.
	Scratch bool
	// Watched is set if the real file would show, should a process outside replace it.
	Watched bool
}

// A view is the plan of a cell's files, as it is being made.
type view struct {
	Options
	outer mark
	home  string
	rules map[string]rule
	// secrets are the real paths of the Secrets that exist.
	secrets []string
	// held lists names that must stay where they are.
	held   []string
	slot   *slot
	shared map[string]*sharedFolder

	withheld []string
	// atEnd tidies up after the cell, last first, and returns what the user should know.
	atEnd []func() []string
}

func newView(o Options) *view {
	v := &view{Options: o, outer: readMark(), rules: map[string]rule{}, shared: map[string]*sharedFolder{}}
	if home := v.getenv("HOME"); filepath.IsAbs(home) && isFolder(home) && resolve(home) != "/" {
		v.home = resolve(home)
	}
	v.Folder = resolve(o.Folder)
	return v
}

func (v *view) nested() bool { return v.outer.Port != 0 }

func (v *view) getenv(name string) string {
	for _, entry := range v.Env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if filepath.Dir(path) == path {
		return path
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// nearest returns what a map has for a path, or else for the nearest folder above it.
func nearest[T any](byPath map[string]T, path string) T {
	for {
		found, ok := byPath[path]
		if ok || path == filepath.Dir(path) {
			return found
		}
		path = filepath.Dir(path)
	}
}

// at returns the rule that holds for a path.
func (v *view) at(path string) rule { return nearest(v.rules, path) }

// real reports whether a write to path would reach the real file.
func (v *view) real(path string) bool {
	return v.at(path).Access == writable && (!v.nested() || nearest(v.outer.Access, path) == writable)
}

func (v *view) set(path string, a access) { v.rules[path] = rule{Path: path, Access: a} }

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

// plan decides what becomes of each path. A later step overrides an earlier one.
func (v *view) plan() (p plan, err error) {
	if v.secrets, err = findExposed(v.Secrets); err != nil {
		return p, err
	}
	if i := slices.IndexFunc(v.secrets, func(secret string) bool { return within(v.Folder, secret) }); i >= 0 {
		return p, fmt.Errorf("the working folder is in %s, which must be hidden", v.secrets[i])
	}
	if err := v.checkNamed(); err != nil {
		return p, err
	}
	if v.nested() {
		v.closeWhatTheParentOpened()
	} else if err := v.addLayers(); err != nil {
		return p, err
	}
	v.openFolders()
	if err := v.protectProjects(); err != nil {
		return p, err
	}
	if err := v.hideCredentials(); err != nil {
		return p, err
	}
	v.standInForLogins()
	v.openNamed()
	v.hideSecrets()
	v.pin()

	p = plan{Folder: v.Folder, Secrets: slices.Concat(v.Secrets, v.secrets), Logins: v.logins(), Nested: v.nested()}
	p.Mark = mark{Port: v.Port, Sockets: v.Sockets, Access: map[string]access{}}
	maps.Copy(p.Mark.Access, v.outer.Access)
	// A folder comes before what is in it.
	for _, path := range slices.Sorted(maps.Keys(v.rules)) {
		r := v.rules[path]
		above := v.at(filepath.Dir(path)).Access
		r.Watched = r.Access == readOnly && above == writable || r.Access == hidden && above != layered
		p.Rules = append(p.Rules, r)
		if r.Access != writable || v.real(path) {
			p.Mark.Access[path] = r.Access
		}
	}
	return p, nil
}

// checkNamed replaces each path that an option names with its real one, if it can be opened.
func (v *view) checkNamed() error {
	for _, folder := range v.Folders {
		path := resolve(folder)
		if !withinAny(path, v.secrets) && !system(path) && checkWritable(path, nil) == nil {
			v.Write = append(slices.Clip(v.Write), folder)
		}
	}
	for _, option := range []struct {
		name  string
		paths *[]string
		check func(string, fs.FileInfo) error
	}{
		{"write", &v.Write, checkWritable},
		{"read", &v.Read, v.checkReadable},
		{"socket", &v.Sockets, v.checkSocket},
	} {
		var paths []string
		for _, name := range *option.paths {
			path := resolve(name)
			info, err := os.Stat(path)
			switch {
			case withinAny(path, v.secrets) || withinAny(name, v.Secrets):
				err = errors.New("it holds zanjir's own keys or settings, which nothing uncovers")
			case errors.Is(err, fs.ErrNotExist) && option.name == "write":
				err = errors.New("no such file or directory: make it first")
			case err != nil:
				err = errors.Unwrap(err)
			case system(path):
				err = errors.New("that would undo the confinement")
			default:
				err = option.check(path, info)
			}
			if err != nil {
				return &PathError{option.name, name, err}
			}
			paths = append(paths, path)
		}
		*option.paths = paths
	}
	return nil
}

// system reports whether a path is one that the cell has its own of.
func system(path string) bool {
	return path == "/" || withinAny(path, []string{"/proc", "/sys", "/dev"}) && !within(path, "/dev/shm")
}

var errParentLacksIt = errors.New("the confined parent does not have it")

func checkWritable(path string, _ fs.FileInfo) error { return unix.Access(path, unix.W_OK) }

func (v *view) checkReadable(path string, _ fs.FileInfo) error {
	if nearest(v.outer.Access, path) == hidden {
		return errParentLacksIt
	}
	return unix.Access(path, unix.R_OK)
}

func (v *view) checkSocket(path string, info fs.FileInfo) error {
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("it is not a Unix socket")
	} else if v.nested() && !slices.Contains(v.outer.Sockets, path) {
		return errParentLacksIt
	}
	return nil
}

// closeWhatTheParentOpened leaves a nested cell only what it names itself, and its parent's layers.
func (v *view) closeWhatTheParentOpened() {
	for path, a := range v.outer.Access {
		if a == writable && !within(path, v.Folder) && !withinAny(path, v.Write) {
			v.set(path, readOnly)
		}
	}
	for path, a := range v.outer.Access {
		if a == layered && v.at(path).Path != "" {
			v.set(path, writable)
		}
	}
}

// openFolders makes the working folder real, and what --write names.
func (v *view) openFolders() {
	// As a working folder, the root is only where a service happens to start.
	for _, folder := range slices.DeleteFunc(append([]string{v.Folder}, v.Write...), func(f string) bool { return f == "/" }) {
		maps.DeleteFunc(v.rules, func(path string, _ rule) bool { return within(path, folder) })
		v.set(folder, writable)
	}
}

// openNamed applies the options that name single paths.
func (v *view) openNamed() {
	for _, path := range v.outer.Sockets {
		v.set(path, hidden)
	}
	for _, path := range v.Write {
		v.set(path, writable)
	}
	for _, path := range slices.Concat(v.Read, v.Sockets) {
		// Real and read-only, so that no copy of it is left in a layer.
		if v.at(path).Access != writable {
			v.set(path, readOnly)
		}
	}
	for name, source := range v.Replace {
		path := resolve(name)
		if a := v.at(path).Access; !exists(path) && a != layered && a != hidden {
			continue
		}
		r := rule{Path: path, Access: readOnly, Source: source}
		if isFolder(source) {
			r.Access = writable
		}
		v.rules[path] = r
	}
}

// hideSecrets leaves secrets out of the layers. The keeper covers those that can still be seen.
func (v *view) hideSecrets() {
	for _, name := range slices.Concat(v.Secrets, v.secrets) {
		v.held = append(v.held, trail(name, maxLinks)...)
		path := resolve(name)
		maps.DeleteFunc(v.rules, func(other string, _ rule) bool { return within(other, path) })
		if v.at(path).Access == layered {
			v.set(path, hidden)
		}
	}
}

// maxLinks is how many links in a row are followed.
const maxLinks = 8

// pin makes a mount point, which cannot be renamed, of each real folder and link on
// the way to something that is protected. Otherwise a command could move a folder
// aside, and put its own in that place.
func (v *view) pin() {
	for path := range v.rules {
		for path != filepath.Dir(path) {
			path = filepath.Dir(path)
			v.held = append(v.held, path)
		}
	}
	for _, name := range v.held {
		if _, ruled := v.rules[name]; !ruled && v.real(name) && !withinAny(name, v.secrets) {
			v.set(name, writable)
		}
	}
}
