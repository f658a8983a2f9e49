package confine

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The covers for secrets. Not even root can open a socket.
const (
	blankFile   = "/dev/.hidden-file"
	blankFolder = "/dev/.hidden-folder"
)

// cloneDevices returns the harmless devices and the command's own terminal, by their names in the cell.
func cloneDevices() (map[string]int, error) {
	sources := map[string]string{}
	for _, name := range strings.Fields("null zero full random urandom tty") {
		sources["/dev/"+name] = "/dev/" + name
	}
	if path := ownTerminal(); path != "" {
		sources["/dev/console"] = path
	}
	devices := map[string]int{}
	for name, source := range sources {
		tree, err := cloneTree(source)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		// A device on a read-only mount can be written to, but its mode and owner cannot be changed.
		if err := makeReadOnly(tree, ""); err != nil {
			return nil, err
		}
		devices[name] = tree
	}
	return devices, nil
}

// replaceDevices leaves no disk and no terminal but the command's own.
func (p *plan) replaceDevices(devices map[string]int) error {
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, "mode=0755"); err != nil {
		return err
	}
	var marked bytes.Buffer
	err := errors.Join(
		gob.NewEncoder(&marked).Encode(p.Mark),
		os.WriteFile(markFile, marked.Bytes(), 0o444),
		unix.Mknod(blankFile, unix.S_IFSOCK, 0),
		os.Mkdir(blankFolder, 0),
		os.Mkdir("/dev/shm", 0o755),
		unix.Mount("tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"),
		os.Mkdir("/dev/pts", 0o755),
		unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"),
		os.Symlink("pts/ptmx", "/dev/ptmx"),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	)
	for name, tree := range devices {
		err = errors.Join(err, attach(tree, name))
	}
	if err == nil && os.Geteuid() == 0 {
		err = keepWholeProc()
	}
	return errors.Join(err, unix.Mount("", "/dev", "", unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID, ""))
}

const procFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// keepWholeProc mounts a /proc out of reach. A nested sandbox may mount one of
// its own only if a whole one is mounted somewhere, and root's is partly covered.
func keepWholeProc() error {
	if err := os.MkdirAll("/dev/.whole/proc", 0o700); err != nil {
		return err
	}
	if err := unix.Mount("proc", "/dev/.whole/proc", "proc", procFlags, ""); err != nil {
		return err
	}
	return unix.Mount(blankFolder, "/dev/.whole", "", unix.MS_BIND, "")
}

// replaceProc shows only the cell's processes.
func replaceProc() error {
	if err := unix.Mount("proc", "/proc", "proc", procFlags, ""); err != nil {
		return fmt.Errorf("making a private /proc (a container must leave its own unmasked): %w", err)
	}
	// As on the host, the command may listen on a low port only if it is root.
	if os.Geteuid() != 0 {
		return nil
	}
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	// Root owns the kernel's settings, and needs no capability to change them.
	for _, name := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"} {
		if err := remountReadOnly(name); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("protecting %s: %w", name, err)
		}
	}
	return nil
}

// ownTerminal returns the path of the terminal on a standard stream, if any.
func ownTerminal() string {
	for fd, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
			continue
		}
		name, _ := os.Readlink(descriptorPath(fd))
		held, _ := stream.Stat()
		for _, path := range []string{name, "/dev/console"} {
			if info, err := os.Stat(path); err == nil && os.SameFile(info, held) {
				return path
			}
		}
	}
	return ""
}
