package confine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// layer mounts an overlay of three folders: the real one, a mask that leaves out
// what is hidden, and the private one that takes the writes.
func (s *stage) layer(r rule) error {
	info, err := os.Stat(r.Path)
	if err != nil {
		return err
	} else if !info.IsDir() {
		return s.layerFile(r, info)
	}
	mask := s.newName()
	if err := os.Mkdir(mask, 0o700); err != nil {
		return err
	}
	lower := []string{mask, r.Path}
	// The kernel does not let a user look under a mount, so no overlay can have one in it.
	split := s.table.below(r.Path)
	if split {
		lower = lower[:1]
	}
	for _, other := range s.rules {
		if other.Access == hidden && s.holder(other.Path) == r.Path && s.canMask(other) {
			if split && filepath.Dir(other.Path) != r.Path {
				continue
			}
			if err := s.mask(mask, r.Path, other); err != nil {
				return err
			}
		}
	}
	if split {
		if err := s.layerEntries(mask, r); err != nil {
			return err
		}
	}
	tree, err := s.overlay(lower, r, info.Mode())
	if err == nil {
		s.mounts = append(s.mounts, mount{path: r.Path, tree: tree})
	}
	return err
}

// holder returns the path of the nearest rule above a path.
func (s *stage) holder(path string) (nearest string) {
	for _, r := range s.rules {
		if r.Path != path && len(r.Path) > len(nearest) && within(path, r.Path) {
			nearest = r.Path
		}
	}
	return nearest
}

// canMask reports whether a hidden path can be left out whole.
func (s *stage) canMask(r rule) bool {
	return !r.Scratch && !slices.ContainsFunc(s.rules, func(other rule) bool {
		return other.Path != r.Path && within(other.Path, r.Path)
	})
}

// mask leaves a hidden path out of the overlay of a folder. Unlike a mount, that
// holds when the real file is replaced, or is created later.
func (s *stage) mask(mask, folder string, r rule) error {
	s.masked[r.Path] = true
	path := r.Path
	for !exists(filepath.Dir(path)) {
		path = filepath.Dir(path)
	}
	name := mask + path[len(folder):]
	if err := mirrorFolders(filepath.Dir(name), filepath.Dir(path)); err != nil || exists(name) {
		return err
	}
	if r.Content != nil {
		return os.WriteFile(name, r.Content, 0o600)
	}
	return unix.Mknod(name, unix.S_IFCHR, 0) // a whiteout
}

// mirrorFolders makes a folder of a mask, and those above it, with the modes of the real ones.
func mirrorFolders(name, original string) error {
	if exists(name) {
		return nil
	}
	if err := mirrorFolders(filepath.Dir(name), filepath.Dir(original)); err != nil {
		return err
	}
	info, err := os.Stat(original)
	if err != nil {
		return err
	}
	return errors.Join(os.Mkdir(name, 0o700), os.Chmod(name, info.Mode()))
}

// maxCopied is the size up to which a file that lies beside a mount is copied, and so can be replaced.
const maxCopied = 1 << 20

// layerEntries rebuilds a folder that has a mount in it, with an overlay for each folder there.
func (s *stage) layerEntries(mask string, r rule) error {
	entries, _ := os.ReadDir(r.Path) // What we cannot list, the command could not either.
	for _, entry := range entries {
		path := filepath.Join(r.Path, entry.Name())
		name := filepath.Join(mask, entry.Name())
		info, err := entry.Info()
		if err != nil || exists(name) {
			continue
		}
		ruled := slices.ContainsFunc(s.rules, func(other rule) bool { return other.Path == path })
		switch {
		case info.Mode().Type() == fs.ModeSymlink:
			target, _ := os.Readlink(path)
			err = os.Symlink(target, name)
		case info.IsDir():
			err = os.Mkdir(name, 0o700)
			if err == nil && !ruled {
				err = s.layerEntry(rule{Path: path, Access: layered, Layer: r.Layer, InMemory: r.InMemory})
			}
		case info.Mode().IsRegular() && !ruled && info.Size() <= maxCopied && copyFile(name, path, info) == nil:
		default:
			err = os.WriteFile(name, nil, 0o600)
			if err == nil && !ruled {
				err = s.bind(rule{Path: path, Access: readOnly})
			}
		}
		if err != nil && exists(path) {
			return err
		}
	}
	return nil
}

func (s *stage) layerEntry(r rule) error {
	// The overlay's top folder is ours, so it would open a folder that is closed to us.
	if unix.Access(r.Path, unix.R_OK|unix.W_OK|unix.X_OK) != nil {
		return s.bind(rule{Path: r.Path, Access: readOnly})
	}
	s.rules = append(slices.Clip(s.rules), r)
	return s.layer(r)
}

// layerFile mounts a copy of a single file.
func (s *stage) layerFile(r rule, info fs.FileInfo) error {
	name := s.newName()
	if info.Size() > maxCopied || copyFile(name, r.Path, info) != nil {
		return s.bind(rule{Path: r.Path, Access: readOnly})
	}
	return s.bind(rule{Path: r.Path, Access: writable, Source: name})
}

func copyFile(name, source string, info fs.FileInfo) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close(), os.Chtimes(name, info.ModTime(), info.ModTime()))
}

// overlay returns a new overlay, which is not attached yet.
func (s *stage) overlay(lower []string, r rule, mode fs.FileMode) (int, error) {
	upper := r.upper()
	work := filepath.Join(filepath.Dir(r.Layer), passing, "work-"+shortHash(r.Path))
	if r.InMemory {
		upper = s.newName()
		work = s.newName()
	}
	if err := errors.Join(os.MkdirAll(upper, 0o700), os.Chmod(upper, mode), os.MkdirAll(work, 0o700)); err != nil {
		return 0, err
	}
	// By descriptor, since a path could hold the characters that separate options.
	var paths []any
	for _, path := range append([]string{upper, work}, lower...) {
		folder, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		defer unix.Close(folder)
		paths = append(paths, descriptorPath(folder))
	}
	// Unless it is volatile, unmounting it waits for all of the disk's writes.
	options := fmt.Sprintf("userxattr,volatile,upperdir=%s,workdir=%s,lowerdir=%s", paths[:3]...)
	for _, path := range paths[3:] {
		options += fmt.Sprint(":", path)
	}
	point := s.newName()
	if err := os.Mkdir(point, 0o700); err != nil {
		return 0, err
	}
	if err := unix.Mount("overlay", point, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return 0, fmt.Errorf("mounting a private layer: %w", err)
	}
	openUp(work) // The kernel closes it even to its owner, who may have to remove it after a crash.
	return cloneTree(point)
}
