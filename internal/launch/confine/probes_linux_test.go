package confine

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const testPort = 7400

// The test binary is also a launcher, `cell MECHANISM HIDDEN COMMAND…`, and a
// command that tries things, `try NAME=ARGUMENT…`.
func TestMain(m *testing.M) {
	Main()
	switch {
	case len(os.Args) > 4 && os.Args[1] == "cell":
		os.Exit(launch(os.Args[2], strings.Fields(os.Args[3]), os.Args[4:]))
	case len(os.Args) > 1 && os.Args[1] == "try":
		for _, probe := range os.Args[2:] {
			name, argument, _ := strings.Cut(probe, "=")
			fmt.Println(probe, "→", probes[name](argument))
		}
	default:
		os.Exit(m.Run())
	}
}

// launch answers at the gateway's address with the word "gateway".
func launch(mechanism string, hidden, args []string) int {
	cell, err := New(Options{Port: testPort, Hidden: hidden, noLandlock: mechanism == "filter"})
	if err != nil {
		fmt.Println("refused:", err)
		return 1
	}
	defer cell.Close()
	go func() {
		_ = http.Serve(cell.Gateway, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "gateway") }))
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

func viaProxy(address, want string) error {
	proxy := &url.URL{Scheme: "http", User: url.UserPassword("step", "token"), Host: ProxyAddress(testPort)}
	resp, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}).Post("http://"+address, "text/plain", strings.NewReader("body"))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if got, _ := io.ReadAll(resp.Body); string(got) != want {
		return fmt.Errorf("got %q", got)
	}
	return nil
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
	"pair-to": func(path string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("?"), 0, &unix.SockaddrUnix{Name: path})
	},
	"pair": func(string) error {
		_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		return err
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
	"gateway": func(address string) error { return viaProxy(address, "gateway") },
	"own-http": func(host string) error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				fmt.Fprint(w, "own ", r.RequestURI, r.Header.Get("Proxy-Authorization"), string(body))
			}))
		}()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		return errors.Join(closed(net.Dial("tcp", listener.Addr().String())), viaProxy(host+":"+port, "own /body"))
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
