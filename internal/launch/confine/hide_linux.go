package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

// absent reports whether err says that the command would not find the path either.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR)
}

// findExposed returns every real path at which something hidden can still be read.
func findExposed(hidden []string) (exposed []string, err error) {
	for _, name := range hidden {
		path, err := filepath.EvalSymlinks(name)
		var info fs.FileInfo
		if err == nil {
			info, err = os.Stat(path)
		}
		if absent(err) || err == nil && blank(path) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("hiding %s: %w", name, err)
		}
		if !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1 {
			return nil, fmt.Errorf("%s has another hard link, which cannot be hidden: replace the file with a copy of itself", name)
		}
		others, err := aliases(path, info)
		if err != nil {
			return nil, err
		}
		exposed = append(append(exposed, path), others...)
	}
	// A folder comes after what is in it.
	slices.Sort(exposed)
	slices.Reverse(exposed)
	return slices.Compact(exposed), nil
}

// blank reports whether path is one of the covers.
func blank(path string) bool {
	var system unix.Statfs_t
	info, err := os.Stat(path)
	return err == nil && info.Mode().Perm() == 0 &&
		unix.Statfs(path, &system) == nil && system.Type == unix.TMPFS_MAGIC && system.Flags&unix.ST_RDONLY != 0
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// aliases returns the other places where a file, or a part of a folder, is mounted.
func aliases(path string, info fs.FileInfo) (found []string, err error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	type mount struct{ device, root, point string }
	var mounts []mount
	for line := range strings.Lines(string(table)) {
		f := strings.Split(line, " ")
		mounts = append(mounts, mount{f[2], strings.TrimSuffix(unescapeMount.Replace(f[3]), "/"), strings.TrimSuffix(unescapeMount.Replace(f[4]), "/")})
	}
	for _, own := range mounts {
		if !within(path, own.point) {
			continue
		}
		inner := own.root + path[len(own.point):]
		for _, m := range mounts {
			var alias, original string
			switch {
			case m.device != own.device:
				continue
			case within(inner, m.root):
				alias = m.point + inner[len(m.root):]
				original = path
			case info.IsDir() && within(m.root, inner):
				alias = m.point
				original = path + m.root[len(inner):]
			default:
				continue
			}
			// Either mount may lie under another.
			a, _ := os.Stat(alias)
			if b, _ := os.Stat(original); os.SameFile(a, b) {
				found = append(found, alias)
			}
		}
	}
	return found, nil
}

// cover mounts something empty, closed and read-only over each path.
func cover(paths []string) error {
	for _, path := range paths {
		source := blankFile
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			source = blankFolder
		}
		if err := unix.Mount(source, path, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("hiding %s: %w", path, err)
		}
	}
	return nil
}

// pin keeps the folders and links that lead to the hidden paths from being
// renamed. Otherwise a command could move a home aside, put its own in that
// place, and read the real one on its next run.
//
// What is a mount point anywhere in a namespace cannot be renamed. Mounting in
// place would stop files from moving between those folders, so it is done in a
// second view of the tree, at a place that the caller then mounts over.
func pin(hidden []string, view string) error {
	if Around() != 0 {
		return nil // We have the outer cell's pins.
	}
	var names []string
	for _, path := range hidden {
		names = append(names, trail(path, 8)...)
	}
	slices.Sort(names)
	if err := unix.Mount("/", view, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	for _, name := range slices.Backward(slices.Compact(names)) {
		var err error
		if info, _ := os.Lstat(view + name); info != nil && info.IsDir() {
			err = unix.Mount("tmpfs", view+name, "tmpfs", unix.MS_RDONLY, "")
		} else {
			err = mountOnLink(view+"/dev/null", view+name)
		}
		if err != nil {
			return fmt.Errorf("holding %s in place: %w", name, err)
		}
	}
	return nil
}

// mountOnLink binds a file to target itself, where mount would follow a link.
func mountOnLink(source, target string) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// trail returns the real name of each folder and link that is passed on the way to path.
func trail(path string, links int) (names []string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		folder, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			continue
		}
		name := filepath.Join(folder, filepath.Base(path))
		// The cell's /dev is read-only, and what is mounted in it cannot move.
		if _, err := os.Lstat(name); err == nil && name != "/dev" {
			names = append(names, name)
		}
		if target, err := os.Readlink(name); err == nil && links > 0 {
			if !filepath.IsAbs(target) {
				target = filepath.Join(folder, target)
			}
			names = append(names, trail(target, links-1)...)
		}
	}
	return names
}
