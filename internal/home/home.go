// Package home knows the folder that holds a server's data and configuration.
package home

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A Dir is the absolute path of a home.
type Dir string

// Default returns the home that ZANJIR_HOME names, or else the user's own.
func Default() (Dir, error) {
	dir := os.Getenv("ZANJIR_HOME")
	if dir == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return "", fmt.Errorf("set ZANJIR_HOME: %w", err)
		}
		dir = filepath.Join(config, "zanjir")
	}
	abs, err := filepath.Abs(dir)
	return Dir(abs), err
}

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// Database is the path of the embedded ledger.
func (d Dir) Database() string { return d.file("zanjir.db") }

// SharedNote is the path of a file that names the PostgreSQL database which this home last served.
func (d Dir) SharedNote() string { return d.file("database.url") }

// OwnerKey is the path of the first admin's key.
func (d Dir) OwnerKey() string { return d.file("owner.key") }

// MasterKey is the path of the key that stored secrets are encrypted under.
func (d Dir) MasterKey() string {
	if path := os.Getenv("ZANJIR_MASTER_KEY_FILE"); path != "" {
		return path
	}
	return d.file("master.key")
}

// Log is where a server that was started in the background writes its log.
func (d Dir) Log() string { return d.file("server.log") }

// Layers is where confined commands' private layers are kept.
func (d Dir) Layers() string { return d.file("layers") }

// Private returns the paths that an agent must not reach: the home, the master
// key, and what the home's files link to, as when the database was moved to a larger disk.
func (d Dir) Private() []string {
	masterKey, _ := filepath.Abs(d.MasterKey()) // Without a working folder, a relative one is unreadable.
	paths := []string{string(d), d.OwnerKey(), masterKey}
	for _, link := range []string{d.Database(), d.SharedNote(), d.Log()} {
		_, notLink := os.Readlink(link)
		path, err := filepath.EvalSymlinks(link)
		if notLink != nil || err != nil {
			continue
		}
		paths = append(paths, path)
		if link == d.Database() {
			paths = append(paths, path+"-wal", path+"-shm") // SQLite keeps these beside the real file.
		}
	}
	return paths
}

// ownFiles are the names in a home that are zanjir's. An operator may keep others there.
var ownFiles = strings.Fields(`zanjir.db zanjir.db-wal zanjir.db-shm database.url owner.key master.key zanjir.yaml
	services layers scratch server.log server.lock server.url server.cer start.lock`)

// Own returns the paths in the home that are zanjir's. They need not exist.
func (d Dir) Own() (paths []string) {
	for _, name := range ownFiles {
		paths = append(paths, d.file(name))
	}
	return paths
}

// Owns reports whether a clean path is the home itself, or lies in one of [Dir.Own].
func (d Dir) Owns(path string) bool {
	const slash = string(filepath.Separator)
	return path == string(d) || slices.ContainsFunc(d.Own(), func(own string) bool {
		return strings.HasPrefix(path+slash, own+slash)
	})
}

// Scratch makes a folder for the holder of the lock, which lasts at most until the next Lock.
func (d Dir) Scratch() (string, error) {
	if err := os.MkdirAll(d.file("scratch"), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(d.file("scratch"), "")
}

// Used reports whether a server has ever run on this home.
func (d Dir) Used() bool {
	_, err := os.Stat(d.file("server.lock"))
	return err == nil
}

// Create makes the folder if need be, and keeps it from other users.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	return os.Chmod(string(d), 0o700)
}

// ErrBusy is returned by Lock while another process holds the home.
var ErrBusy = errors.New("another zanjir server is using this home")

// Lock creates the home and claims it for one server, until unlock is called
// or the process ends.
func (d Dir) Lock() (unlock func(), err error) {
	if err := d.Create(); err != nil {
		return nil, err
	}
	lock := flock.New(d.file("server.lock"))
	// Running holds the lock for an instant, so one try could fail for nothing.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if ok, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil && ctx.Err() == nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%s: %w: end it with `zanjir stop`, or set ZANJIR_HOME to another folder", d, ErrBusy)
	}
	// A server that was killed leaves its address behind, and perhaps half a backup.
	_ = os.Remove(d.file("server.url"))
	_ = os.RemoveAll(d.file("scratch"))
	return func() {
		_ = os.Remove(d.file("server.url"))
		_ = lock.Unlock()
	}, nil
}

// Announce tells local clients where the home's server listens.
func (d Dir) Announce(url string) error {
	return WriteFile(d.file("server.url"), []byte(url+"\n"))
}

// Running returns the address of the home's server, or "" if none is serving.
func (d Dir) Running() (string, error) {
	url, err := os.ReadFile(d.file("server.url"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	// Only the lock proves that the address is still ours: after a crash, some
	// other program may listen there, and must not be sent the owner's key.
	lock := flock.New(d.file("server.lock"))
	free, err := lock.TryRLock()
	if free {
		return "", lock.Unlock()
	}
	return strings.TrimSpace(string(url)), err
}
