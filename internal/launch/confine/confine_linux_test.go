package confine

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

var self, _ = os.Executable()

// A site is a working folder with a home, a credential file and a link to another.
type site struct {
	*testing.T
	dir, mechanism string
	hidden         []string
}

// eachMechanism runs a test as an ordinary user, with and without Landlock.
func eachMechanism(t *testing.T, test func(site)) {
	testenv.Unprivileged(t, func() {
		testenv.Namespaces(t)
		for _, mechanism := range []string{"filter", "landlock"} {
			t.Run(mechanism, func(t *testing.T) {
				if mechanism == "landlock" && !landlockKnowsSockets() {
					t.Skip("needs Linux 7.1 with Landlock")
				}
				test(newSite(t, mechanism))
			})
		}
	})
}

func newSite(t *testing.T, mechanism string) site {
	s := site{T: t, dir: t.TempDir(), mechanism: mechanism}
	for _, name := range []string{"config/home/key", "token", "store/real", "work/file"} {
		must.Do(t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
		must.Do(t, os.WriteFile(s.path(name), []byte("secret"), 0o600))
	}
	must.Do(t, os.Symlink("store/real", s.path("link")))
	s.hidden = []string{s.path("config/home"), s.path("config/home/key"), s.path("token"), s.path("link"), s.path("later")}
	return s
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) confined(args ...string) []string {
	return append([]string{self, "cell", s.mechanism, strings.Join(s.hidden, " ")}, args...)
}

func try(probes ...string) []string { return append([]string{self, "try"}, probes...) }

func (s site) command(args []string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	s.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (s site) run(args []string) string {
	out, _ := s.command(args).CombinedOutput()
	return string(out)
}

// expect checks that each probe ran, and whether it succeeded.
func (s site) expect(where, out string, succeeds bool, probes ...string) {
	s.Helper()
	for _, probe := range probes {
		_, result, ran := strings.Cut(out, probe+" → ")
		if !ran || strings.HasPrefix(result, "<nil>") != succeeds {
			s.Errorf("%s, want success to be %t for %s:\n%s", where, succeeds, probe, out)
		}
	}
}

func (s site) keep(c io.Closer) { s.Cleanup(func() { c.Close() }) }

// outside sets up what a cell must not reach, and returns a probe for each.
func (s site) outside() []string {
	tcp, udp := must.Get(net.Listen("tcp", "127.0.0.1:0")), must.Get(net.ListenPacket("udp", "127.0.0.1:0"))
	go func() {
		for {
			_, from, err := udp.ReadFrom(make([]byte, 1))
			if err != nil {
				return
			}
			_, _ = udp.WriteTo([]byte("!"), from)
		}
	}()
	abstract := fmt.Sprint("@zanjir-test-", tcp.Addr())
	terminal, other, err := pty.Open()
	must.Do(s.T, err)
	s.Chdir(s.dir) // A socket's path must be short.
	for _, c := range []io.Closer{tcp, udp, terminal, other,
		must.Get(net.Listen("unix", abstract)), must.Get(net.Listen("unix", "work/socket")), must.Get(net.ListenPacket("unixgram", "datagrams"))} {
		s.keep(c)
	}
	return []string{
		"tcp=" + tcp.Addr().String(), "udp=" + udp.LocalAddr().String(), "unix=" + abstract, "unix=work/socket", "pair-to=datagrams",
		"read=config/home/key", "read=token", "read=link", "read=store/real", "write=token", "write=config/home/new",
		"move=config", "move=config/home", "move=token", "move=link", "move=store", "write=" + other.Name(),
		fmt.Sprintf("read=/proc/%d/environ", os.Getpid()), fmt.Sprintf("read=/proc/%d/cmdline", os.Getpid()), fmt.Sprint("signal=", os.Getpid()),
	}
}

func TestTheWalls(t *testing.T) {
	eachMechanism(t, func(s site) {
		walls := s.outside()
		s.expect("unconfined", s.run(try(walls...)), true, walls...)
		kept := []string{"read=work/file", "write=work/new", "move=work/file", "pair=", "own-http=127.0.0.1", "own-http=localhost",
			"gateway=service.test", "gateway=" + strings.TrimPrefix(walls[0], "tcp=")}
		if walls = append(walls, "read=/proc/1/environ"); s.mechanism == "landlock" {
			kept = append(kept, "own-unix=mine", "own-unix=@mine")
		}
		args := try(slices.Concat(walls, kept)...)
		for _, depth := range []string{"confined", "twice confined", "thrice confined"} {
			args = s.confined(args...)
			out := s.run(args)
			s.expect(depth, out, false, walls...)
			s.expect(depth, out, true, kept...)
		}
	})
}

func TestRootIsConfinedToo(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	testenv.Namespaces(t)
	for _, mechanism := range []string{"filter", "landlock"} {
		s := newSite(t, mechanism)
		out := s.run(s.confined(s.confined(try("read=token", "read=config/home/key", "read=work/file")...)...))
		s.expect(mechanism, out, false, "read=token", "read=config/home/key")
		s.expect(mechanism, out, true, "read=work/file")
	}
}

// start runs a command that prints "ready" and reads a line before it goes on.
func (s site) start(args []string) (cmd *exec.Cmd, finish func() string) {
	s.Helper()
	cmd = s.command(args)
	in, out := must.Get(cmd.StdinPipe()), bufio.NewReader(must.Get(cmd.StdoutPipe()))
	cmd.Stderr = cmd.Stdout
	must.Do(s.T, cmd.Start())
	if line, _ := out.ReadString('\n'); line != "ready\n" {
		s.Fatalf("got %q", line)
	}
	return cmd, func() string {
		fmt.Fprintln(in)
		rest, _ := io.ReadAll(out)
		_ = cmd.Wait()
		return string(rest)
	}
}

func TestAChildCannotReachItsParent(t *testing.T) {
	eachMechanism(t, func(s site) {
		const script = `pid=$$; "$@" read=/proc/$pid/environ read=/proc/$pid/cmdline signal=$pid | sed "s/\b$pid\b/PID/"`
		// The child's own process ids must not pass for the parent's.
		parent := []string{"sh", "-c", `for i in $(seq 50); do /bin/true; done; sh -c '` + script + `' - "$@"; true`, "-"}
		reach := []string{"read=/proc/PID/environ", "read=/proc/PID/cmdline", "signal=PID"}
		s.expect("an unconfined child", s.run(s.confined(append(parent, try()...)...)), true, reach...)
		s.expect("a confined child", s.run(s.confined(append(parent, s.confined(try()...)...)...)), false, reach...)
	})
}

func TestCallsPastTheNamespacesAreRefused(t *testing.T) {
	eachMechanism(t, func(s site) {
		want := map[string]unix.Errno{"type=": unix.EPERM, fmt.Sprint("call=", unix.SYS_SOCKET): unix.EACCES}
		for _, n := range []int{unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS, unix.SYS_CLONE3} {
			want[fmt.Sprint("call=", n)] = unix.ENOSYS
		}
		want[fmt.Sprint("call=", unix.SYS_UNSHARE, " 1048576")], want[fmt.Sprint("call=", unix.SYS_UNSHARE, " 0")] = unix.ENOSYS, 0
		out := s.run(s.confined(try(slices.Collect(maps.Keys(want))...)...))
		for probe, errno := range want {
			if !strings.Contains(out, probe+" → "+errno.Error()) {
				s.Errorf("want %v for %s:\n%s", errno, probe, out)
			}
		}
	})
}

func TestOnlyPipesAreInherited(t *testing.T) {
	eachMechanism(t, func(s site) {
		folder := must.Get(os.Open(s.path("config/home")))
		r, w, err := os.Pipe()
		must.Do(s.T, err)
		for _, f := range []*os.File{folder, r, w} {
			s.keep(f)
		}
		cmd := s.command(s.confined(try("descriptor=20", "descriptor=21")...))
		cmd.ExtraFiles = append(make([]*os.File, 17), folder, r)
		out := string(must.Get(cmd.Output()))
		s.expect("a folder", out, false, "descriptor=20")
		s.expect("a pipe", out, true, "descriptor=21")
	})
}

func TestAReplacedFileIsCoveredAgain(t *testing.T) {
	eachMechanism(t, func(s site) {
		must.Do(s.T, os.Symlink("../../work/file", s.path("config/home/link")))
		s.hidden = append(s.hidden, s.path("config/home/link"))
		_, finish := s.start(s.confined("sh", "-c", `echo ready; read go; while test -r token || test -r later || test -r work/file; do sleep 0.05; done; echo covered`))
		for _, name := range []string{"token", "later", "work/file"} {
			must.Do(s.T, os.WriteFile(s.path("new"), []byte("secret"), 0o600))
			must.Do(s.T, os.Rename(s.path("new"), s.path(name)))
		}
		if out := finish(); out != "covered\n" {
			s.Errorf("got %q", out)
		}
	})
}

func TestOtherMountsOfASecretAreCovered(t *testing.T) {
	eachMechanism(t, func(s site) {
		mounts := []string{"unshare", "-Urm", "sh", "-c", `mkdir -p 'a b'; touch one; mount --bind config 'a b'; mount --bind config/home/key one; exec "$@"`, "-"}
		s.hidden = []string{s.path("config/home")}
		reads := []string{"read=a b/home/key", "read=one"}
		s.expect("unconfined", s.run(append(mounts, try(reads...)...)), true, reads...)
		s.expect("confined", s.run(append(mounts, s.confined(try(reads...)...)...)), false, reads...)
	})
}

func TestNothingOutlivesTheCommandOrTheLauncher(t *testing.T) {
	eachMechanism(t, func(s site) {
		// Output ends only when all who hold it have gone.
		const straggler = `setsid sh -c 'sleep 60; echo survived' &`
		inner := s.confined("sh", "-c", straggler+" exit 0")
		if out := s.run(inner) + s.run(s.confined(append([]string{"sh", "-c", `"$@" | cat`, "-"}, inner...)...)); out != "" {
			s.Errorf("after the command: %s", out)
		}
		launcher, finish := s.start(s.confined("sh", "-c", straggler+" echo ready; wait"))
		must.Do(s.T, launcher.Process.Kill())
		if out := finish(); out != "" {
			s.Errorf("after the launcher: %s", out)
		}
	})
}

func TestTheCommandKeepsItsTerminal(t *testing.T) {
	eachMechanism(t, func(s site) {
		shell := s.confined("sh", "-i", "-c", `tty; printf %s "$1" | od -An -tx1; stty size </dev/tty; /bin/true`, "-", "\xff")
		cmd := s.command(append([]string{"sh", "-c", `"$@"; read line; echo "then $line"`, "-"}, shell...))
		terminal := must.Get(pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97}))
		defer terminal.Close()
		fmt.Fprintln(terminal, "mine")
		out, _ := io.ReadAll(terminal)
		_ = cmd.Wait()
		for _, want := range []string{"/dev/console", " ff", "31 97", "then mine"} {
			if !bytes.Contains(out, []byte(want)) {
				s.Errorf("no %q in %q", want, out)
			}
		}
	})
}

func TestRefusalsSayWhy(t *testing.T) {
	eachMechanism(t, func(s site) {
		refused := func(why string, args ...string) {
			s.Helper()
			if out := s.run(args); !strings.HasPrefix(out, "refused: ") || !strings.Contains(out, why) || strings.Contains(out, "started!") {
				s.Errorf("want a refusal for %q: %s", why, out)
			}
		}
		echo := s.confined("echo", "started!")
		// The limit is that of the test's own user namespace.
		refused("user.max_user_namespaces", append([]string{"unshare", "-Ur", "sh", "-c", `echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"`, "-"}, echo...)...)
		refused("the working folder is in", append([]string{"env", "-C", "config/home"}, echo...)...)
		if s.mechanism == "landlock" {
			open := s
			open.hidden = nil
			refused("start the parent again", open.confined(echo...)...)
		}
		must.Do(s.T, os.Link(s.path("token"), s.path("copy")))
		refused("another hard link", echo...)
	})
}
