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
	"time"

	"golang.org/x/sys/unix"

	"github.com/zanjir/zanjir/internal/launch/lineage"
)

const keeperArgument = "--keep-confined"

// Any program that can make a cell can be its keeper, and then gets no further than this.
func init() {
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
	// Outside a cell, this process would signal all of its user's others.
	if os.Getpid() != 1 {
		return 2, errors.New(keeperArgument + " is only for zanjir's own use")
	}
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
	line, err := newLine(3)
	if err != nil {
		return 1, err
	}
	orders := gob.NewDecoder(line.conn)
	var p plan
	if orders.Decode(&p) != nil {
		return 0, nil // The launcher has no use for the cell.
	}
	logins := openLogins(p.Logins)
	calls, err := p.build()
	if err == nil {
		logins.sync()
	}
	line.answer(calls, err)
	if err != nil {
		return 1, nil
	}
	defer logins.finish()
	go p.watch(logins)

	k := &keeper{line: line, onThread: make(chan func())}
	go k.obey(orders)
	for start := range k.onThread {
		start()
		if k.command != 0 {
			return reap(k.command)
		}
	}
	return 0, nil
}

// build makes the walls. Unless the cell is nested, it returns the supervisor's end of the filter.
func (p *plan) build() (*os.File, error) {
	if err := raiseLoopback(); errors.Is(err, unix.EPERM) {
		return nil, noNamespaces(err)
	} else if err != nil {
		return nil, fmt.Errorf("making a loopback: %w", err)
	}
	for _, wall := range []func() error{withholdDescriptors, p.arrangeFiles, newTag, dropPowers} {
		if err := wall(); err != nil {
			return nil, err
		}
	}
	if p.Nested {
		return nil, nil
	}
	return applyFilter()
}

// watch mends what processes outside undo. A mount is lost when the file under
// it is replaced, as by an editor, by git or by a rotation.
func (p *plan) watch(logins *logins) {
	for range time.Tick(100 * time.Millisecond) {
		logins.sync()
		if err := errors.Join(p.remount(), p.coverSecrets()); err != nil {
			fmt.Fprintln(os.Stderr, "zanjir: ending the confined command:", err)
			_ = unix.Kill(-1, unix.SIGKILL)
			return
		}
	}
}

// raiseLoopback also gives it the capture address, without which a C library
// takes the machine to have no IPv4, and resolves no name to it.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	up, _ := unix.NewIfreq("lo")
	up.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, up); err != nil {
		return err
	}
	alias, _ := unix.NewIfreq("lo:1")
	_ = alias.SetInet4Addr(CaptureAddress.Addr().AsSlice())
	return unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias)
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

type keeper struct {
	line *line
	// onThread runs a function on the thread that has given up its powers.
	onThread chan func()
	command  int
}

// obey answers the launcher's orders, and ends the command when the launcher has gone.
func (k *keeper) obey(orders *gob.Decoder) {
	for {
		var o order
		if orders.Decode(&o) != nil {
			break
		}
		switch {
		case o.Listen != "":
			k.line.answer(fileOf(net.Listen("tcp", o.Listen)))
		case o.ListenPacket != "":
			k.line.answer(fileOf(net.ListenPacket("udp", o.ListenPacket)))
		case o.Dial != "":
			k.line.answer(fileOf(net.DialTimeout("tcp", o.Dial, 5*time.Second)))
		case o.Sockets:
			k.line.answer(lineage.OpenSockets())
		case o.Open != "":
			k.line.answer(openInLayer(o.Open, o.Flags))
		case o.Start != nil:
			started := make(chan struct{})
			k.onThread <- func() {
				defer close(started)
				k.line.answer(k.start(o.Start))
			}
			<-started
		case k.command != 0:
			k.line.answer(nil, unix.Kill(k.command, o.Signal))
		default:
			k.line.answer(nil, unix.ESRCH)
		}
	}
	close(k.onThread)
	_ = unix.Kill(-1, unix.SIGKILL)
}

func fileOf(socket io.Closer, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return socket.(interface{ File() (*os.File, error) }).File()
}

// start returns a descriptor of the command's process.
func (k *keeper) start(c *command) (_ *os.File, err error) {
	var process int
	attr := &syscall.ProcAttr{Env: c.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{PidFD: &process}}
	if k.command, err = syscall.ForkExec(c.Path, c.Args, attr); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(process), "process"), nil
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
