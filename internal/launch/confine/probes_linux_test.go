package confine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

const testPort = 7400

// The test binary is also a launcher, `cell OPTIONS COMMAND…`, and a command
// that tries things, `try NAME=ARGUMENT…`.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 3 && os.Args[1] == "cell":
		os.Exit(launch(os.Args[2], os.Args[3:]))
	case len(os.Args) > 1 && os.Args[1] == "try":
		for _, probe := range os.Args[2:] {
			name, argument, _ := strings.Cut(probe, "=")
			fmt.Println(probe, "→", probes[name](argument))
		}
	default:
		os.Exit(m.Run())
	}
}

// launch answers each captured connection with its destination, and prints the cell's notes.
func launch(options string, args []string) int {
	var o Options
	if err := json.Unmarshal([]byte(options), &o); err != nil {
		panic(err)
	}
	o.Port, o.Folder, o.Env, o.Streams = testPort, must.Get(os.Getwd()), os.Environ(), [3]*os.File{os.Stdin, os.Stdout, os.Stderr}
	cell, err := New(o)
	if err != nil {
		fmt.Println("refused:", err)
		return 1
	}
	defer func() {
		cell.Close()
		for _, note := range cell.Report.Notes {
			fmt.Println("note:", note)
		}
	}()
	captured := must.Get(cell.Listen(CaptureAddress.String()))
	go func() {
		for conn, err := captured.Accept(); err == nil; conn, err = captured.Accept() {
			to, _ := Destination(conn)
			fmt.Fprint(conn, to)
			conn.Close()
		}
	}()
	path, _ := exec.LookPath(args[0])
	if err := cell.Start(path, args, os.Environ()); err != nil {
		fmt.Println(err)
		return 126
	}
	state, _ := cell.Wait()
	return state.ExitCode()
}

func closed(c io.Closer, err error) error {
	if err == nil {
		c.Close()
	}
	return err
}

var probes = map[string]func(string) error{
	"tcp":  func(address string) error { return closed(net.Dial("tcp", address)) },
	"unix": func(path string) error { return closed(net.Dial("unix", path)) },
	"udp": func(address string) error {
		conn, err := net.Dial("udp", address)
		if err != nil {
			return err
		}
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		fmt.Fprint(conn, "?")
		_, err = conn.Read(make([]byte, 1))
		return err
	},
	"datagram": func(path string) error { return closed(net.Dial("unixgram", path)) },
	"pair-to": func(path string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		if err := unix.Sendto(pair[0], []byte("?"), 0, &unix.SockaddrUnix{Name: path}); err != nil {
			return err
		}
		if _, _, err := unix.Recvfrom(pair[1], make([]byte, 1), unix.MSG_DONTWAIT); err == nil {
			return errors.New("it went to the pair's other end")
		}
		return nil
	},
	"pair": func(string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		_, _ = unix.Write(pair[0], []byte("one"))
		_, _ = unix.Write(pair[0], []byte("two"))
		if n, err := unix.Read(pair[1], make([]byte, 9)); n != 3 {
			return fmt.Errorf("read %d bytes: %w", n, err)
		}
		return nil
	},
	"descriptor": func(fd string) error { _, err := os.Readlink("/proc/self/fd/" + fd); return err },
	"read":       func(path string) error { _, err := os.ReadFile(path); return err },
	"write":      func(path string) error { return os.WriteFile(path, []byte("secret"), 0o600) },
	"move": func(path string) error {
		return errors.Join(os.Rename(path, "moved"), os.Rename("moved", path))
	},
	"signal": func(pid string) error { n, _ := strconv.Atoi(pid); return unix.Kill(n, 0) },
	"type": func(string) error {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(new(byte('x')))))
		return errno
	},
	// Each is called so that it does nothing, and only the errno tells who refused.
	"call": func(numbers string) error {
		var call, first uintptr
		_, _ = fmt.Sscan(numbers, &call, &first)
		_, _, errno := unix.Syscall6(call, first, 0, 0, 0, 0, 0)
		return errno
	},
	"captured": func(address string) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		if got, _ := io.ReadAll(conn); string(got) != address {
			return fmt.Errorf("arrived as %q", got)
		}
		return nil
	},
	"own-tcp": func(address string) error {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		return closed(net.Dial("tcp", listener.Addr().String()))
	},
	// It serves while the rest of the command line runs.
	"serve": func(path string) error {
		listener, err := net.Listen("unix", path)
		if err != nil {
			return err
		}
		rest := os.Args[slices.Index(os.Args, "serve="+path)+1:]
		out, _ := exec.Command(rest[0], rest[1:]...).CombinedOutput()
		fmt.Printf("%s", out)
		listener.Close()
		os.Exit(0)
		return nil
	},
	"own-unix": func(path string) error {
		listener, err := net.Listen("unix", path)
		if err != nil {
			return err
		}
		defer listener.Close()
		return closed(net.Dial("unix", path))
	},
}
