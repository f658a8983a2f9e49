package confine

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// seed adds to a slot's lasting layers what they lack of another slot's, unless it has
// since that one was last used. The kernel lets no layer lie inside one that it is stacked on.
func (s *slot) seed(from string) error {
	info, err := os.Stat(from)
	stamp := filepath.Join(s.dir, "seeded")
	if err != nil || readSmall(stamp) == info.ModTime().UTC().String() {
		return nil
	}
	// Commands wrote both, so no link in either may lead outside.
	source, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer target.Close()
	// A cache that is incomplete is filled again by its tool.
	_ = fs.WalkDir(source.FS(), lasting, func(name string, entry fs.DirEntry, err error) error {
		if err == nil {
			_ = copyEntry(source, target, name, entry)
		}
		return nil
	})
	return os.WriteFile(stamp, []byte(info.ModTime().UTC().String()), 0o600)
}

// copyEntry leaves alone what exists.
func copyEntry(source, target *os.Root, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return target.Mkdir(name, info.Mode().Perm()|0o700)
	case !info.Mode().IsRegular():
		link, err := source.Readlink(name)
		if err != nil {
			return err
		}
		return target.Symlink(link, name)
	}
	from, err := source.Open(name)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := target.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
