package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Only what exists can be mounted on, so a name that must not be created gets a
// placeholder while any run uses its folder. A placeholder is known by its content,
// so that a later run removes one that a crash left.
const (
	placeholderText = "# zanjir keeps this name from a confined command, and removes this when that has ended.\n"
	// ignoreAll, as the .gitignore of a folder, keeps git from showing, adding or cleaning it.
	ignoreAll = placeholderText + "*\n"
	// sameFolder is a commondir that changes nothing.
	sameFolder = "./././.\n"
)

// reserve protects a name, whether or not it exists. The placeholder is a file with
// this content, or a folder if there is none.
func (v *view) reserve(name, content string) error {
	path := resolve(name)
	if target, err := os.Readlink(path); err == nil { // It leads nowhere yet.
		path = from(filepath.Dir(path), target)
	}
	for !exists(filepath.Dir(path)) {
		path = filepath.Dir(path)
		content = ""
	}
	if !v.real(path) {
		v.protect(name)
		return nil
	}
	folder, err := v.share(filepath.Dir(path))
	if err == nil {
		folder.placeholders[path] = content
		err = makePlaceholder(path, content)
	}
	// Where we cannot make it, neither can the command.
	if err != nil && !errors.Is(err, fs.ErrExist) && !absent(err) && !errors.Is(err, unix.EROFS) {
		return fmt.Errorf("protecting %s: %w", name, err)
	}
	v.protect(name)
	v.protect(path)
	return nil
}

func makePlaceholder(path, content string) error {
	if content != "" {
		return create(path, content)
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return create(filepath.Join(path, ".gitignore"), ignoreAll)
}

// create writes a file that must be new.
func create(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

// A sharedFolder is one with placeholders. Each run that relies on them holds a shared lock on it.
type sharedFolder struct {
	file         *os.File
	placeholders map[string]string
}

func (v *view) share(path string) (*sharedFolder, error) {
	if folder, ok := v.shared[path]; ok {
		return folder, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// A run that is removing placeholders takes a moment. A longer lock is another program's, and keeps them too.
	for range 200 {
		if !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	folder := &sharedFolder{file, map[string]string{}}
	v.shared[path] = folder
	v.atEnd = append(v.atEnd, folder.release)
	return folder, nil
}

// release removes the placeholders, if this run is the last. Whatever a person has put there meanwhile stays.
func (f *sharedFolder) release() []string {
	defer f.file.Close()
	if unix.Flock(int(f.file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil
	}
	for path, content := range f.placeholders {
		ignore := filepath.Join(path, ".gitignore")
		if content != "" && readSmall(path) == content {
			_ = os.Remove(path)
		} else if content == "" && readSmall(ignore) == ignoreAll {
			_ = os.Remove(ignore)
			_ = os.Remove(path)
		}
	}
	return nil
}
