package confine

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// cacheVariables name folders that tools write to as they would to a dot-folder.
var cacheVariables = strings.Fields(`XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME GOPATH GOCACHE
	GOMODCACHE CARGO_HOME RUSTUP_HOME GRADLE_USER_HOME npm_config_cache NPM_CONFIG_CACHE PNPM_HOME YARN_CACHE_FOLDER
	PIP_CACHE_DIR UV_CACHE_DIR PLAYWRIGHT_BROWSERS_PATH CLAUDE_CONFIG_DIR CODEX_HOME`)

// A slot holds the layers of one working folder. Two overlays must not share a layer,
// so a run takes the first slot that is free.
type slot struct {
	dir string
	// inMemory is set where the folder cannot hold a layer, as on a container's own overlay.
	inMemory bool
}

// The folders of a slot.
const (
	// lasting layers are there for the next run.
	lasting = "kept"
	// passing ones are not, nor are overlayfs's own work folders.
	passing = "temporary"
)

// unfit are the file systems that overlayfs cannot write to.
var unfit = []uint32{unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// layerName is short, and tells a person which folder it is for.
func layerName(path string) string {
	return fmt.Sprintf("%.40s-%s", strings.TrimLeft(filepath.Base(path), "./"), shortHash(path))
}

func (v *view) takeSlot() error {
	folder := filepath.Join(v.Layers, layerName(v.Folder))
	for n := 1; ; n++ {
		dir := filepath.Join(folder, strconv.Itoa(n))
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("making a private layer: %w", err)
		}
		lock := flock.New(filepath.Join(dir, "lock"))
		if free, err := lock.TryLock(); err != nil {
			return err
		} else if !free {
			continue
		}
		var disk unix.Statfs_t
		_ = unix.Statfs(dir, &disk)
		v.slot = &slot{resolve(dir), slices.Contains(unfit, uint32(disk.Type))}
		v.atEnd = append(v.atEnd, func() []string {
			_ = removeAll(filepath.Join(dir, passing)) // The next run tries again.
			_ = lock.Close()
			if v.slot.inMemory {
				return []string{"what the command wrote to the home is not kept, since " + v.Layers +
					" is on a file system that cannot hold a layer: make it a link to a local disk, or a volume"}
			}
			return nil
		})
		return removeAll(filepath.Join(dir, passing))
	}
}

// removeAll also removes what is in read-only folders, such as Go's modules.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	openUp(dir)
	return os.RemoveAll(dir)
}

func openUp(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}

// layer sends the writes below a path to the slot, for one run or for all.
func (v *view) layer(path, life string) {
	v.rules[path] = rule{Path: path, Access: layered, Layer: filepath.Join(v.slot.dir, life), InMemory: v.slot.inMemory}
}

// upper is the folder in which a layered folder's writes end up.
func (r rule) upper() string { return filepath.Join(r.Layer, layerName(r.Path)) }

// addLayers layers the temporary folders, and the dot-folders and caches of the home.
func (v *view) addLayers() error {
	if err := v.takeSlot(); err != nil {
		return err
	}
	if v.Seed != "" {
		if err := v.slot.seed(filepath.Join(v.Seed, layerName(v.Folder), "1")); err != nil {
			return err
		}
	}
	for _, name := range []string{"/tmp", "/var/tmp", v.getenv("TMPDIR")} {
		v.layerFolder(name, passing)
	}
	if entries, err := os.ReadDir(v.home); err == nil {
		v.layerHome(entries)
	}
	v.layerFolder(v.getenv("TMPDIR"), passing)
	for _, name := range cacheVariables {
		for _, folder := range filepath.SplitList(v.getenv(name)) {
			v.layerFolder(folder, lasting)
		}
	}
	// It holds the session's sockets and tickets, and programs expect to make their own there.
	if dir := v.getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) && isFolder(dir) && !within(v.Folder, resolve(dir)) {
		v.rules[resolve(dir)] = rule{Path: resolve(dir), Access: hidden, Scratch: true}
	}
	return nil
}

// layerFolder layers a folder that is not layered yet, if there is one of that name.
func (v *view) layerFolder(name, life string) {
	if !filepath.IsAbs(name) {
		return
	}
	path := resolve(name)
	if path != "/" && isFolder(path) && v.at(path).Access != layered && unix.Access(path, unix.R_OK) == nil {
		v.layer(path, life)
	}
}

// layerHome layers the home itself, since programs make dot-files there and rename
// them. What else is in it is read-only.
func (v *view) layerHome(entries []fs.DirEntry) {
	v.layer(v.home, lasting)
	for _, entry := range entries {
		path := filepath.Join(v.home, entry.Name())
		switch cache := strings.HasPrefix(entry.Name(), ".") || entry.Name() == "go"; {
		case entry.Type() == fs.ModeSymlink && cache:
			defer v.layerFolder(path, lasting)
		case entry.Type() != fs.ModeSymlink && !cache:
			v.set(path, readOnly)
		}
	}
	for _, name := range []string{"go/src", ".local/src"} {
		if path := resolve(filepath.Join(v.home, name)); isFolder(path) {
			v.set(path, readOnly)
		}
	}
	// A name that is new in the home cannot be refused, so the user is told of it.
	upper := v.rules[v.home].upper()
	v.noteWrites(upper, v.home, func(name string) bool { return !strings.HasPrefix(name, ".") && name != "go" })
}

// noteWrites tells, at the end, which entries of a layer that matter were written in this run.
func (v *view) noteWrites(upper, folder string, matters func(name string) bool) {
	changed := func() map[string]int64 {
		times := map[string]int64{}
		entries, _ := os.ReadDir(upper)
		for _, entry := range entries {
			if matters(entry.Name()) && !emptyFolder(upper, entry) {
				times[entry.Name()] = lastWritten(filepath.Join(upper, entry.Name()))
			}
		}
		return times
	}
	before := changed()
	v.atEnd = append(v.atEnd, func() (notes []string) {
		for name, time := range changed() {
			if time != before[name] {
				notes = append(notes, fmt.Sprintf("%s was written to the private layer, as %s: to write the real one, "+
					"add --write %s", filepath.Join(folder, name), filepath.Join(upper, name), folder))
			}
		}
		return notes
	})
}

// lastWritten returns the latest time at which anything at or below a path changed, as far as a search goes.
func lastWritten(path string) (latest int64) {
	left := searchBudget
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		left--
		if left < 0 {
			return filepath.SkipAll
		}
		if err != nil {
			return nil //nolint:nilerr // What cannot be read is passed over.
		}
		if info, err := entry.Info(); err == nil {
			latest = max(latest, info.ModTime().UnixNano())
		}
		return nil
	})
	return latest
}

func emptyFolder(parent string, entry fs.DirEntry) bool {
	if !entry.IsDir() {
		return false
	}
	inside, err := os.ReadDir(filepath.Join(parent, entry.Name()))
	return len(inside) == 0 && !errors.Is(err, fs.ErrPermission)
}
