package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Cell is ready for one command.
type Cell struct {
	Report Report

	view       *view
	keeper     *exec.Cmd
	ended      func() error
	line       *line
	supervisor *supervisor
	pid        int
	terminal   terminal
	closing    sync.Once
}

// New makes a cell, or says why it cannot.
func New(o Options) (_ *Cell, err error) {
	c := &Cell{view: newView(o)}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	// The keeper takes a while to start, in which the files are planned.
	if err := c.startKeeper(o); err != nil {
		return nil, err
	}
	p, err := c.view.plan()
	if err != nil {
		return nil, err
	}
	calls, err := c.line.ask(p)
	if err != nil {
		return nil, err
	}
	if !p.Nested {
		c.supervisor = supervise(calls, o.Sockets)
	}
	return c, nil
}

func (c *Cell) startKeeper(o Options) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(pair[1]), "launcher")
	defer theirs.Close()
	if c.line, err = newLine(pair[0]); err != nil {
		return err
	}
	c.keeper = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"zanjir", keeperArgument}, Env: []string{"GORACE=atexit_sleep_ms=0"},
		Stdin: o.Streams[0], Stdout: o.Streams[1], Stderr: o.Streams[2], ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
				unix.CLONE_NEWIPC,
			UidMappings: sameIDs("/proc/self/uid_map", os.Geteuid(), unix.CAP_SETUID),
			GidMappings: sameIDs("/proc/self/gid_map", os.Getegid(), unix.CAP_SETGID),
			Setsid:      o.Detached,
			AmbientCaps: keeperPowers,
		},
	}
	if err := c.keeper.Start(); err != nil {
		return noNamespaces(err)
	}
	c.ended = sync.OnceValue(c.keeper.Wait)
	return nil
}

// noNamespaces explains a refusal by the kernel to make or to use a namespace.
func noNamespaces(err error) error {
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("%w (the sysctl user.max_user_namespaces is reached)", ErrNoNamespaces)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("%w (%w: see `zanjir doctor`)", ErrNoNamespaces, err)
}

// open has the keeper make a socket in the cell's network.
func open[T any](c *Cell, o order, convert func(*os.File) (T, error)) (none T, _ error) {
	file, err := c.line.ask(o)
	if err != nil {
		return none, err
	}
	defer file.Close()
	return convert(file)
}

// Listen listens for TCP at an address in the cell.
func (c *Cell) Listen(address string) (net.Listener, error) {
	return open(c, order{Listen: address}, net.FileListener)
}

// ListenPacket listens for UDP at an address in the cell.
func (c *Cell) ListenPacket(address string) (net.PacketConn, error) {
	return open(c, order{ListenPacket: address}, net.FilePacketConn)
}

// Dial connects to a TCP server in the cell, at an IP address and a port.
func (c *Cell) Dial(address string) (net.Conn, error) {
	return open(c, order{Dial: address}, net.FileConn)
}

// Sockets returns a handle by which the sockets in the cell can be looked up.
func (c *Cell) Sockets() (*os.File, error) { return c.line.ask(order{Sockets: true}) }

// OpenInLayer opens a file in the cell, if writes to it go to a private layer.
func (c *Cell) OpenInLayer(path string, flags int) (*os.File, error) {
	return c.line.ask(order{Open: resolve(path), Flags: flags})
}

// Start starts the command.
func (c *Cell) Start(path string, args, env []string) error {
	c.terminal = holdTerminal()
	process, err := c.line.ask(order{Start: &command{path, args, env}})
	if errno, _ := errors.AsType[syscall.Errno](err); errno != 0 {
		return &fs.PathError{Op: "exec", Path: path, Err: errno}
	} else if err != nil {
		return err
	}
	defer process.Close()
	c.pid, _ = procNumber(fmt.Sprint("/proc/self/fdinfo/", process.Fd()), "Pid") // It may have ended already.
	return nil
}

// procNumber reads a line such as "Pid: 7" from a file in /proc.
func procNumber(path, name string) (int, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), "\n"+name+":\t")
	number, _, _ := strings.Cut(rest, "\n")
	return strconv.Atoi(number)
}

// Pid returns the started command's process id, as this process sees it.
func (c *Cell) Pid() int { return c.pid }

// Signal passes s to the command.
func (c *Cell) Signal(s os.Signal) error {
	_, err := c.line.ask(order{Signal: s.(syscall.Signal)})
	return err
}

// Wait returns once the command has ended, and all that it started. The status
// is the command's, or 128+N if signal N ended it.
func (c *Cell) Wait() (*os.ProcessState, error) {
	err := c.ended()
	c.terminal.reclaim()
	return c.keeper.ProcessState, err
}

// Close ends the cell and whatever runs in it, as the death of this process does.
func (c *Cell) Close() {
	c.closing.Do(func() {
		if c.line != nil {
			_ = c.line.conn.Close()
		}
		if c.ended != nil {
			_ = c.ended()
		}
		if c.supervisor != nil {
			c.Report.Sockets = c.supervisor.sockets.close()
		}
		for _, finish := range slices.Backward(c.view.atEnd) {
			c.Report.Notes = append(c.Report.Notes, finish()...)
		}
		c.Report.Hidden = c.view.withheld
	})
}
