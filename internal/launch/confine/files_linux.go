package confine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A cell's /dev holds these too, where only root could forge them outside.
const (
	markFile    = "/dev/.zanjir"
	blankFile   = "/dev/.hidden-file"
	blankFolder = "/dev/.hidden-folder"
)

// A mark tells a launcher in a cell about that cell.
type mark struct {
	Port     int
	Landlock bool
}

func readMark() (m mark) {
	data, _ := os.ReadFile(markFile)
	_ = json.Unmarshal(data, &m)
	return m
}

// Around returns the gateway's port in the cell that this process is in, or 0.
func Around() (port int) { return readMark().Port }

// arrangeFiles gives the cell its own /dev and /proc, and covers what is hidden.
func (p plan) arrangeFiles() error {
	folder, err := unix.Getwd()
	if err != nil {
		return fmt.Errorf("finding the working folder: %w", err)
	}
	exposed, err := findExposed(p.Hidden)
	if err != nil {
		return err
	}
	for _, path := range exposed {
		if p.Shared {
			return fmt.Errorf("%s was not hidden when the confined parent started: start the parent again", path)
		} else if within(folder, path) {
			return fmt.Errorf("the working folder is in %s, which must be hidden: change to another", path)
		}
	}
	if p.Shared {
		return nil
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return noNamespaces(err)
	}
	if err := p.replaceDevices(); err != nil {
		return fmt.Errorf("making a private /dev, which needs Linux 5.2: %w", err)
	}
	options := ""
	if p.Landlock {
		options = "hidepid=ptraceable" // so that a cell within this one does not see its parent
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, options); err != nil {
		return fmt.Errorf("making a private /proc: %w: a container must leave its own /proc unmasked", err)
	}
	if err := cover(exposed); err != nil {
		return err
	}
	// A link that is now under a cover no longer leads to its file.
	p.Hidden = append(p.Hidden, exposed...)
	go p.keepCovered()
	// The folder that we hold may lie under a new mount.
	return os.Chdir(folder)
}

// keepCovered covers what appears later. A mount is lost when a process outside
// replaces the file under it, as an editor or a rotation does.
func (p plan) keepCovered() {
	for range time.Tick(100 * time.Millisecond) {
		exposed, err := findExposed(p.Hidden)
		if err == nil {
			err = cover(exposed)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "zanjir: ending the confined command:", err)
			os.Exit(1)
		}
	}
}

// replaceDevices leaves no disk and no terminal but the command's own.
func (p plan) replaceDevices() error {
	sources := map[string]string{}
	for _, name := range strings.Fields("null zero full random urandom tty shm") {
		sources["/dev/"+name] = "/dev/" + name
	}
	if path := ownTerminal(); path != "" {
		sources["/dev/console"] = path
	}
	kept := map[string]int{}
	for name, source := range sources {
		tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		defer unix.Close(tree)
		kept[name] = tree
	}
	if err := pin(p.Hidden, "/dev"); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, "mode=0755"); err != nil {
		return err
	}
	marked, _ := json.Marshal(mark{p.Port, p.Landlock})
	err := errors.Join(
		os.WriteFile(markFile, marked, 0o444), os.WriteFile(blankFile, nil, 0), os.Mkdir(blankFolder, 0),
		os.Mkdir("/dev/shm", 0o755), os.Mkdir("/dev/pts", 0o755),
		unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"),
		os.Symlink("pts/ptmx", "/dev/ptmx"), os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"), os.Symlink("fd/1", "/dev/stdout"), os.Symlink("fd/2", "/dev/stderr"),
	)
	for name, tree := range kept {
		if name != "/dev/shm" {
			err = errors.Join(err, os.WriteFile(name, nil, 0o600))
		}
		err = errors.Join(err, unix.MoveMount(tree, "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH))
	}
	return errors.Join(err, unix.Mount("", "/dev", "", unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID, ""))
}

// ownTerminal returns the path of the terminal on a standard stream, if any.
func ownTerminal() string {
	for fd, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
			continue
		}
		name, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
		held, _ := stream.Stat()
		for _, path := range []string{name, "/dev/console"} {
			if info, err := os.Stat(path); err == nil && os.SameFile(info, held) {
				return path
			}
		}
	}
	return ""
}
