package confine

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const keeperArgument = "--keep-confined"

// Main must be called at the start of a program that uses [New]. In a keeper it
// does not return.
func Main() {
	if len(os.Args) != 2 || os.Args[1] != keeperArgument {
		return
	}
	status, err := keep()
	if err != nil {
		fmt.Fprintln(os.Stderr, "zanjir: confining:", err)
	}
	os.Exit(status)
}

// keep builds the cell, starts the command and waits for it.
func keep() (int, error) {
	// This thread gives up its powers, and the command inherits from it. The
	// other threads keep theirs, so the command must never get at our memory.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 1, err
	}
	// What is sent to the process group reaches the command without us. A signal
	// is caught rather than ignored, since the command would inherit the ignoring.
	for _, s := range []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	line, err := unixConn(3)
	if err != nil {
		return 1, err
	}
	orders := gob.NewDecoder(line)
	var p plan
	if err := orders.Decode(&p); err != nil {
		return 1, err
	}
	gateway, err := p.build()
	if err != nil {
		_, err = io.WriteString(line, err.Error())
		return 1, err
	}
	if _, _, err := line.WriteMsgUnix([]byte{0}, unix.UnixRights(int(gateway.Fd())), nil); err != nil {
		return 1, err
	}
	_ = gateway.Close()

	var c command
	if orders.Decode(&c) != nil {
		return 0, nil // The launcher has no use for the cell.
	}
	pid, err := syscall.ForkExec(c.Path, c.Args, &syscall.ProcAttr{Env: c.Env, Files: []uintptr{0, 1, 2}})
	errno, _ := errors.AsType[syscall.Errno](err)
	_ = gob.NewEncoder(line).Encode(errno) // If the launcher has gone, obey finds out.
	if err != nil {
		return 126, nil
	}
	go obey(orders, pid)
	if p.Shared {
		// With no process ids of our own, Landlock is what limits this to the cell.
		defer func() { _ = unix.Kill(-1, unix.SIGKILL) }()
	}
	return reap(pid)
}

// build makes the walls, and returns the socket that listens at the gateway's address.
func (p plan) build() (*os.File, error) {
	if err := raiseLoopback(); errors.Is(err, unix.EPERM) {
		return nil, noNamespaces(err)
	} else if err != nil {
		return nil, fmt.Errorf("making a loopback: %w", err)
	}
	gateway, err := net.Listen("tcp", GatewayAddress(p.Port))
	if err != nil {
		return nil, err
	}
	defer gateway.Close()
	proxy, err := net.Listen("tcp", ProxyAddress(p.Port))
	if err != nil {
		return nil, err
	}
	go serveProxy(proxy, GatewayAddress(p.Port))
	for _, wall := range []func() error{withholdDescriptors, p.arrangeFiles, dropPowers, p.landlock, p.filter} {
		if err := wall(); err != nil {
			return nil, err
		}
	}
	return gateway.(*net.TCPListener).File()
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// withholdDescriptors keeps from the command what the launcher itself inherited,
// which may be a socket or a folder outside. Pipes stay, for a shell's <(…).
func withholdDescriptors() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		var info unix.Stat_t
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 && unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT != unix.S_IFIFO {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// obey passes on the launcher's signals, and ends the command when the launcher has gone.
func obey(orders *gob.Decoder, pid int) {
	var s syscall.Signal
	for orders.Decode(&s) == nil {
		_ = unix.Kill(pid, s)
	}
	_ = unix.Kill(pid, unix.SIGKILL)
}

// reap collects orphans until the command itself ends.
func reap(command int) (int, error) {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return 1, err
		case pid == command && status.Signaled():
			return 128 + int(status.Signal()), nil
		case pid == command:
			return status.ExitStatus(), nil
		}
	}
}
