package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// stageFolder is where the keeper prepares small files.
const stageFolder = "/dev/pts"

// A mount is ready to be attached at a path.
type mount struct {
	path string
	tree int
	// seal makes it read-only once the mount points in it have been made.
	seal bool
}

// A stage prepares each rule's mounts, while all the real files can still be seen.
type stage struct {
	rules  []rule
	table  mountTable
	mounts []mount
	// masked holds the hidden paths that a layer has left out.
	masked map[string]bool
	made   int
}

// arrangeFiles makes the cell's files what the rules say.
func (p *plan) arrangeFiles() error {
	// Private, since what the host mounts later would not be read-only.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return noNamespaces(err)
	}
	devices, err := cloneDevices()
	if err != nil {
		return fmt.Errorf("making a private /dev, which needs Linux 5.19: %w", err)
	}
	mounts, err := p.prepare()
	if err != nil {
		return err
	}
	// These come first, since a /proc cannot be less read-only than the one that is there.
	if err := replaceProc(); err != nil {
		return err
	}
	if err := p.replaceDevices(devices); err != nil {
		return fmt.Errorf("making a private /dev: %w", err)
	}
	if !p.Nested {
		if err := sealHost(); err != nil {
			return fmt.Errorf("making the host's files read-only: %w", err)
		}
	}
	for _, m := range mounts {
		// What has been removed meanwhile cannot be mounted, and need not be.
		if err := attach(m.tree, m.path); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("mounting %s: %w", m.path, err)
		}
	}
	for _, m := range mounts {
		if m.seal {
			err = errors.Join(err, unix.MountSetattr(m.tree, "", unix.AT_EMPTY_PATH, &readOnlyAttribute))
		}
		_ = unix.Close(m.tree)
	}
	if err := errors.Join(err, p.remount(), p.coverSecrets()); err != nil {
		return err
	}
	return os.Chdir(p.Folder)
}

// sealHost makes every mount read-only, but for the cell's own /dev and /proc.
func sealHost() error {
	var own []mount
	for _, path := range []string{"/dev", "/proc"} {
		tree, err := cloneTree(path)
		if err != nil {
			return err
		}
		defer unix.Close(tree)
		own = append(own, mount{path: path, tree: tree})
	}
	err := makeReadOnly(unix.AT_FDCWD, "/")
	for _, m := range own {
		err = errors.Join(err, attach(m.tree, m.path))
	}
	return err
}

// prepare returns the mounts, with a folder before what is in it.
func (p *plan) prepare() (_ []mount, err error) {
	s := &stage{rules: p.Rules, masked: map[string]bool{}}
	if s.table, err = readMounts(); err != nil {
		return nil, err
	}
	if err := unix.Mount("tmpfs", stageFolder, "tmpfs", unix.MS_NOSUID, ""); err != nil {
		return nil, err
	}
	for _, r := range p.Rules {
		switch r.Access {
		case readOnly, writable:
			err = s.bind(r)
		case layered:
			err = s.layer(r)
		case hidden:
			err = s.hide(r)
		}
		// What has gone since it was planned needs no rule.
		if err != nil && exists(r.Path) {
			return nil, fmt.Errorf("preparing %s: %w", r.Path, err)
		}
	}
	slices.SortStableFunc(s.mounts, func(a, b mount) int { return strings.Compare(a.path, b.path) })
	// Codex reads the table of mounts, and fails on one that it cannot reach.
	return s.mounts, unix.Unmount(stageFolder, unix.MNT_DETACH)
}

// newName returns an unused path on the stage.
func (s *stage) newName() string {
	s.made++
	return filepath.Join(stageFolder, strconv.Itoa(s.made))
}

func (s *stage) bind(r rule) error {
	source := r.Path
	if r.Source != "" {
		source = r.Source
	}
	tree, err := cloneTree(source)
	if err != nil {
		return err
	}
	s.mounts = append(s.mounts, mount{path: r.Path, tree: tree})
	if _, err := os.Readlink(source); err == nil {
		// Unless it has these already, bwrap sets them on what the link leads to, and fails.
		const inert = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
		return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: inert})
	}
	if r.Access == readOnly {
		return makeReadOnly(tree, "")
	}
	return nil
}

// hide puts an empty folder, or what is left of a file, in a path's place.
func (s *stage) hide(r rule) (err error) {
	if s.masked[r.Path] || !exists(r.Path) {
		return nil
	}
	name := s.newName()
	if isFolder(r.Path) {
		err = os.Mkdir(name, 0o700)
	} else {
		err = os.WriteFile(name, r.Content, 0o600)
	}
	if err != nil {
		return err
	}
	tree, err := cloneTree(name)
	if err == nil {
		s.mounts = append(s.mounts, mount{path: r.Path, tree: tree, seal: !r.Scratch})
	}
	return err
}

// remount protects again each real file that was replaced from outside.
func (p *plan) remount() error {
	for _, r := range p.Rules {
		if !r.Watched {
			continue
		}
		var info unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, r.Path, unix.AT_SYMLINK_NOFOLLOW, 0, &info)
		if err != nil || info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			continue
		}
		if r.Access == hidden {
			err = cover(r.Path)
		} else {
			err = remountReadOnly(r.Path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("protecting %s: %w", r.Path, err)
		}
	}
	return nil
}

// cloneTree returns a copy of the mounts at a path, or of the link that is there.
func cloneTree(path string) (int, error) {
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE | unix.AT_SYMLINK_NOFOLLOW
	return unix.OpenTree(unix.AT_FDCWD, path, flags)
}

var readOnlyAttribute = unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}

func makeReadOnly(tree int, path string) error {
	return unix.MountSetattr(tree, path, unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &readOnlyAttribute)
}

func remountReadOnly(path string) error {
	tree, err := cloneTree(path)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := makeReadOnly(tree, ""); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// attach mounts a tree at a path, and makes the mount point if that is missing. It
// follows no link, which an earlier run may have left in a layer.
func attach(tree int, path string) error {
	var info unix.Stat_t
	if err := unix.Fstat(tree, &info); err != nil {
		return err
	}
	if err := makeMountPoint(path, info.Mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func makeMountPoint(path string, folder bool) error {
	if path == "/" {
		return nil
	}
	if err := makeMountPoint(filepath.Dir(path), true); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err == nil && info.IsDir() == folder {
		return nil
	} else if err == nil {
		return fmt.Errorf("%s is not what it was outside: remove it from the private layer", path)
	} else if folder {
		return os.Mkdir(path, 0o700)
	}
	return create(path, "")
}
