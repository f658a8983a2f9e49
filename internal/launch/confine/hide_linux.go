package confine

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// within reports whether path is folder, or lies below it.
func within(path, folder string) bool {
	return folder == "/" || strings.HasPrefix(path+"/", folder+"/")
}

// absent reports whether err says that the command would not find the path either.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.ELOOP)
}

// findExposed returns every real path at which something hidden can still be read.
func findExposed(hidden []string) (exposed []string, err error) {
	mounts := sync.OnceValues(readMounts)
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
			return nil, fmt.Errorf("%s has another hard link, which cannot be hidden "+
				"(replace the file with a copy of itself)", name)
		}
		table, err := mounts()
		if err != nil {
			return nil, err
		}
		exposed = append(append(exposed, path), table.aliases(path)...)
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
	if err != nil || info.Mode().Perm() != 0 || unix.Statfs(path, &system) != nil {
		return false
	}
	return system.Type == unix.TMPFS_MAGIC && system.Flags&unix.ST_RDONLY != 0
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// A mountTable lists, for each mount, which folder of which device appears where.
// The root of either is "".
type mountTable []struct{ device, root, point string }

func readMounts() (mountTable, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	mounts := make(mountTable, bytes.Count(table, []byte("\n")))
	for i, line := range strings.Split(string(table), "\n")[:len(mounts)] {
		fields := strings.Split(line, " ")
		mounts[i].device = fields[2]
		mounts[i].root = strings.TrimSuffix(unescapeMount.Replace(fields[3]), "/")
		mounts[i].point = strings.TrimSuffix(unescapeMount.Replace(fields[4]), "/")
	}
	return mounts, err
}

// below reports whether anything is mounted inside a folder.
func (mounts mountTable) below(folder string) bool {
	for _, m := range mounts {
		if m.point != folder && within(m.point, folder) {
			return true
		}
	}
	return false
}

// aliases returns the other places where a file, or a part of a folder, is mounted.
func (mounts mountTable) aliases(path string) (found []string) {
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
			case within(m.root, inner):
				alias = m.point
				original = path + m.root[len(inner):]
			default:
				continue
			}
			// Either mount may lie under another.
			a, _ := os.Stat(alias)
			b, _ := os.Stat(original)
			if os.SameFile(a, b) {
				found = append(found, alias)
			}
		}
	}
	return found
}

// coverSecrets mounts something closed and read-only wherever a secret can be seen.
func (p *plan) coverSecrets() error {
	exposed, err := findExposed(p.Secrets)
	if err != nil {
		return err
	}
	for _, path := range exposed {
		if err := cover(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("hiding %s: %w", path, err)
		}
	}
	return nil
}

func cover(path string) error {
	if isFolder(path) {
		return unix.Mount(blankFolder, path, "", unix.MS_BIND, "")
	}
	return unix.Mount(blankFile, path, "", unix.MS_BIND, "")
}

// trail returns the real name of each folder and link that is passed on the way to path.
func trail(path string, links int) (names []string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		folder, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			continue
		}
		name := filepath.Join(folder, filepath.Base(path))
		if _, err := os.Lstat(name); err == nil {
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
