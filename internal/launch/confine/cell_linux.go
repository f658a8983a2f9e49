package confine

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Cell is ready for one command.
type Cell struct {
	// Gateway yields each connection that is made to the gateway's address inside.
	Gateway net.Listener
	// UnixSockets reports whether the command can have Unix sockets of its own.
	UnixSockets bool

	keeper   *exec.Cmd
	line     *net.UnixConn
	orders   *gob.Encoder
	terminal terminal
}

// The keeper is sent a plan, and answers with the gateway's listener or with why
// it failed. Then it is sent a command, answers with an errno, and is sent signals.
type (
	plan struct {
		Port   int
		Hidden []string
		// Landlock closes the sockets that have a path. If false, the filter does.
		Landlock bool
		// Shared is set within a cell that has Landlock, where nothing can be mounted.
		Shared bool
	}
	command struct {
		Path      string
		Args, Env []string
	}
)

// New makes a cell, or says why it cannot.
func New(o Options) (*Cell, error) {
	outer := readMark()
	p := plan{Port: o.Port, Hidden: o.Hidden, Shared: outer.Landlock}
	// Within a cell, the choice has been made.
	p.Landlock = outer.Landlock || outer.Port == 0 && !o.noLandlock && landlockKnowsSockets()

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "launcher")
	line, err := unixConn(pair[0])
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	c := &Cell{UnixSockets: p.Landlock, keeper: keeperCommand(p, theirs), line: line, orders: gob.NewEncoder(line)}
	err = c.keeper.Start()
	_ = theirs.Close()
	if err != nil {
		_ = line.Close()
		return nil, noNamespaces(err)
	}
	if err = c.orders.Encode(p); err == nil {
		c.Gateway, err = c.receiveListener()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func keeperCommand(p plan, line *os.File) *exec.Cmd {
	namespaces := uintptr(unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWIPC)
	if !p.Shared {
		namespaces |= unix.CLONE_NEWNS | unix.CLONE_NEWPID
	}
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"zanjir", keeperArgument}, Env: []string{"GORACE=atexit_sleep_ms=0"},
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{line},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  namespaces,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE},
		},
	}
}

// noNamespaces explains a refusal by the kernel to make or to use a namespace.
func noNamespaces(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	next := "check the sysctl kernel.unprivileged_userns_clone, on Ubuntu give zanjir an AppArmor profile with `userns`, and in a container allow them in its seccomp profile"
	if errors.Is(err, unix.ENOSPC) {
		err = errors.New("a limit is reached")
		next = "raise the sysctl user.max_user_namespaces"
	}
	return fmt.Errorf("this system does not allow user namespaces (%w): %s", err, next)
}

func unixConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "line")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

func (c *Cell) receiveListener() (net.Listener, error) {
	first := make([]byte, 1)
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := c.line.ReadMsgUnix(first, control)
	if err != nil {
		return nil, fmt.Errorf("the process that confines ended early: %w", err)
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		rest, _ := io.ReadAll(c.line)
		return nil, errors.New(string(first) + string(rest))
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "gateway")
	defer file.Close()
	return net.FileListener(file)
}

// Start starts the command, with this process's working folder and standard streams.
func (c *Cell) Start(path string, args, env []string) error {
	c.terminal = holdTerminal()
	if err := c.orders.Encode(command{path, args, env}); err != nil {
		return err
	}
	var errno syscall.Errno
	if err := gob.NewDecoder(c.line).Decode(&errno); err != nil || errno == 0 {
		return err
	}
	return &fs.PathError{Op: "exec", Path: path, Err: errno}
}

// Signal passes s to the command.
func (c *Cell) Signal(s os.Signal) error { return c.orders.Encode(s.(syscall.Signal)) }

// Wait returns once the command has ended, and all that it started. The status
// is the command's, or 128+N if signal N ended it.
func (c *Cell) Wait() (*os.ProcessState, error) {
	err := c.keeper.Wait()
	c.terminal.reclaim()
	return c.keeper.ProcessState, err
}

// Close ends the cell and whatever runs in it, as the death of this process does.
func (c *Cell) Close() {
	_ = c.line.Close()
	if c.Gateway != nil {
		_ = c.Gateway.Close()
	}
	_ = c.keeper.Wait()
}
