package confine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// loginFiles are where agents keep their own logins. An agent that renews its login
// spends a refresh token that works once, so the new one must reach the real file.
// It may write by renaming, which a mount of that one file would refuse.
var loginFiles = strings.Fields(`.claude/.credentials.json $CLAUDE_CONFIG_DIR/.credentials.json
	.codex/auth.json $CODEX_HOME/auth.json .gemini/oauth_creds.json`)

const maxLogin = 1 << 20

// standInForLogins hides each login that has a stand-in, and so keeps it from being copied out.
func (v *view) standInForLogins() {
	for path, content := range v.StandIns {
		path = resolve(path)
		// A layer shows a file only in a folder that is there, as the agent would make it.
		if v.at(path).Access == layered && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
			v.rules[path] = rule{Path: path, Access: hidden, Content: content}
		}
	}
}

// logins returns the login files that lie in a layer.
func (v *view) logins() (paths []string) {
	for _, name := range loginFiles {
		for _, path := range v.expand(name) {
			path = resolve(path)
			r := v.at(path)
			if r.Access != layered || r.Path == path {
				continue
			}
			paths = append(paths, path)
			// The layer's copy would otherwise outlast a logout outside.
			v.atEnd = append(v.atEnd, func() []string {
				forgetLogin(r, path)
				return nil
			})
		}
	}
	return paths
}

func forgetLogin(r rule, path string) {
	upper, err := os.OpenRoot(r.upper())
	if err != nil {
		return
	}
	defer upper.Close()
	name, _ := filepath.Rel(r.Path, path)
	copied, _ := readLogin(filepath.Join(r.upper(), name), unix.AT_FDCWD)
	if copied == nil || string(copied) == readSmall(path) {
		_ = upper.Remove(name)
	}
}

// logins keeps each login file in the cell the same as the real one.
type logins struct {
	mu    sync.Mutex
	files []login
}

type login struct {
	path string
	// outside is a writable mount of the nearest real folder, in which the file has this name.
	outside int
	name    string
	// failed is why the real file could not be written.
	failed error
}

// openLogins must come before the cell's mounts.
func openLogins(paths []string) *logins {
	l := &logins{}
	for _, path := range paths {
		folder := filepath.Dir(path)
		for !exists(folder) {
			folder = filepath.Dir(folder)
		}
		name, _ := filepath.Rel(folder, path)
		tree, err := cloneTree(folder)
		l.files = append(l.files, login{path, tree, name, err})
	}
	return l
}

// sync copies the newer of each pair over the older.
func (l *logins) sync() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, f := range l.files {
		inner, innerTime := readLogin(f.path, unix.AT_FDCWD)
		outer, outerTime := readLogin(f.name, f.outside)
		switch {
		case inner == nil || bytes.Equal(inner, outer):
			l.files[i].failed = nil
		case outer == nil || !outerTime.After(innerTime):
			l.files[i].failed = writeLogin(descriptorPath(f.outside), f.name, inner)
		default:
			_ = writeLogin("/", f.path[1:], outer) // The agent may have put something else in its way.
		}
	}
}

// finish ends the cell's other processes first, so that none writes after it.
func (l *logins) finish() {
	_ = unix.Kill(-1, unix.SIGKILL)
	l.sync()
	l.mu.Lock() // for good: the keeper must not exit in the middle of a copy
	for _, f := range l.files {
		if f.failed != nil {
			fmt.Fprintf(os.Stderr, "zanjir: the login in %s is only in the private layer: %v\n", f.path, f.failed)
		}
	}
}

// readLogin returns nil for a file that is missing, half written, or reached through a link.
func readLogin(name string, folder int) ([]byte, time.Time) {
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(folder, name, how)
	if err != nil {
		return nil, time.Time{}
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, time.Time{}
	}
	data, err := io.ReadAll(io.LimitReader(file, maxLogin))
	if err != nil || !json.Valid(data) {
		return nil, time.Time{}
	}
	return data, info.ModTime()
}

func writeLogin(folder, name string, data []byte) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	temporary := fmt.Sprint(name, ".zanjir-", time.Now().UnixNano())
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(temporary) }()
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return root.Rename(temporary, name)
}

// openInLayer follows no link, which an earlier run may have left there.
func openInLayer(path string, flags int) (*os.File, error) {
	if nearest(readMark().Access, path) != layered {
		return nil, unix.EROFS
	}
	how := &unix.OpenHow{Flags: uint64(flags) | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&os.O_CREATE != 0 {
		how.Mode = 0o600
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}
