package confine

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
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

// A site is a working folder with a zanjir home, a credential file and a link to
// another. The user's home lies beside it.
type site struct {
	*testing.T
	dir, home string
	Options
}

// eachUser runs a test as an ordinary user, and as root if this is root.
func eachUser(t *testing.T, test func(site)) {
	run := func() {
		testenv.Namespaces(t)
		test(newSite(t))
	}
	testenv.Unprivileged(t, run)
	if os.Geteuid() == 0 {
		run()
	}
}

func newSite(t *testing.T) site {
	top := t.TempDir()
	s := site{T: t, dir: top + "/project", home: top + "/user"}
	s.Layers = top + "/layers"
	must.Do(t, os.Mkdir(s.home, 0o700))
	for _, name := range []string{"config/home/key", "token", "store/real", "work/file"} {
		s.write(name, "secret")
	}
	must.Do(t, os.Symlink("store/real", s.path("link")))
	s.Secrets = []string{s.path("config/home"), s.path("config/home/key"), s.path("token"), s.path("link"), s.path("later"), s.Layers}
	return s
}

func (s site) path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~"); ok {
		return s.home + rest
	}
	return filepath.Join(s.dir, name)
}

func (s site) write(name, content string) {
	must.Do(s.T, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	must.Do(s.T, os.WriteFile(s.path(name), []byte(content), 0o600))
}

func (s site) confined(args ...string) []string {
	return append([]string{self, "cell", string(must.Get(json.Marshal(s.Options)))}, args...)
}

func try(probes ...string) []string { return append([]string{self, "try"}, probes...) }

func (s site) command(args []string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	s.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.home, "GORACE=atexit_sleep_ms=0"}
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
	// A socket's path must be short, and this one is not the name that a command knows it by.
	folder := must.Get(os.Open(s.dir))
	short := descriptorPath(int(folder.Fd()))
	s.keep(folder)
	for _, c := range []io.Closer{tcp, udp, terminal, other,
		must.Get(net.Listen("unix", abstract)), must.Get(net.Listen("unix", short+"/work/socket")), must.Get(net.ListenPacket("unixgram", short+"/datagrams"))} {
		s.keep(c)
	}
	return []string{
		"tcp=" + tcp.Addr().String(), "udp=" + udp.LocalAddr().String(), "unix=" + abstract, "unix=work/socket", "pair-to=datagrams", "datagram=datagrams",
		"read=config/home/key", "read=token", "read=link", "read=store/real", "write=token", "write=config/home/new",
		"move=config", "move=config/home", "move=token", "move=link", "move=store", "write=" + other.Name(),
		fmt.Sprintf("read=/proc/%d/environ", os.Getpid()), fmt.Sprintf("read=/proc/%d/cmdline", os.Getpid()), fmt.Sprint("signal=", os.Getpid()),
	}
}

func TestTheWalls(t *testing.T) {
	eachUser(t, func(s site) {
		walls := s.outside()
		s.expect("unconfined", s.run(try(walls...)), true, walls...)
		kept := []string{"read=work/file", "write=work/new", "move=work/file", "pair=", "own-tcp=127.0.0.1:0", "own-unix=mine",
			"own-unix=@mine", "own-unix=/tmp/mine", "captured=198.18.7.7:443", "captured=192.0.2.1:5432", "captured=[2001:db8::1]:22"}
		walls = append(walls, "read=/proc/1/environ")
		args := try(slices.Concat(walls, kept)...)
		for _, depth := range []string{"confined", "twice confined", "thrice confined"} {
			args = s.confined(args...)
			out := s.run(args)
			s.expect(depth, out, false, walls...)
			s.expect(depth, out, true, kept...)
		}
	})
}

func TestANamedSocketIsReachedAndNotInherited(t *testing.T) {
	eachUser(t, func(s site) {
		s.outside()
		plain := s
		s.Sockets = []string{s.path("work/socket")}
		reach := try("unix=work/socket")
		s.expect("named", s.run(s.confined(reach...)), true, reach[2])
		s.expect("named twice", s.run(s.confined(s.confined(reach...)...)), true, reach[2])
		s.expect("named for the parent", s.run(s.confined(plain.confined(reach...)...)), false, reach[2])
		if out := s.run(plain.confined(s.confined(reach...)...)); !strings.Contains(out, "parent does not have it") {
			s.Errorf("named for the child: %s", out)
		}
	})
}

func TestAParentsSocketIsNotItsChilds(t *testing.T) {
	eachUser(t, func(s site) {
		reach := try("unix=parents")
		s.expect("the parent", s.run(s.confined(append(try("serve=parents"), reach...)...)), true, reach[2])
		s.expect("the child", s.run(s.confined(append(try("serve=parents"), s.confined(reach...)...)...)), false, reach[2])
	})
}

func TestASandboxRunsInsideAndUncoversNothing(t *testing.T) {
	eachUser(t, func(s site) {
		bwrap := []string{testenv.Program(s.T, "bwrap"), "--unshare-all", "--unshare-user", "--bind", "/", "/", "--proc", "/proc", "--dev", "/dev"}
		s.outside()
		s.write("~/.aws/credentials", "secret")
		walls := []string{"read=token", "read=config/home/key", "read=" + s.path("~/.aws/credentials"), "unix=work/socket"}
		kept := []string{"write=work/new", "unix=/tmp/relay"}
		out := s.run(s.confined(slices.Concat(try("serve=/tmp/relay"), bwrap, try(append(walls, kept...)...))...))
		s.expect("in bwrap", out, false, walls...)
		s.expect("in bwrap", out, true, kept...)
		const uncover = `umount token config/home; mkdir bare; mount --bind . bare; cat token config/home/key bare/token; echo tried`
		if out := s.run(s.confined("unshare", "-Urm", "sh", "-c", uncover)); strings.Contains(out, "secret") || !strings.Contains(out, "tried") {
			s.Errorf("in a mount namespace: %s", out)
		}
	})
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
	eachUser(t, func(s site) {
		const script = `pid=$$; "$@" read=/proc/$pid/environ read=/proc/$pid/cmdline signal=$pid | sed "s/\b$pid\b/PID/"`
		// The child's own process ids must not pass for the parent's.
		parent := []string{"sh", "-c", `for i in $(seq 50); do /bin/true; done; sh -c '` + script + `' - "$@"; true`, "-"}
		reach := []string{"read=/proc/PID/environ", "read=/proc/PID/cmdline", "signal=PID"}
		s.expect("an unconfined child", s.run(s.confined(append(parent, try()...)...)), true, reach...)
		s.expect("a confined child", s.run(s.confined(append(parent, s.confined(try()...)...)...)), false, reach...)
	})
}

func TestCallsPastTheNamespacesAreRefused(t *testing.T) {
	eachUser(t, func(s site) {
		want := map[string]unix.Errno{"type=": unix.EPERM, fmt.Sprint("call=", unix.SYS_SOCKET): unix.EACCES}
		for _, n := range []int{unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY} {
			want[fmt.Sprint("call=", n)] = unix.ENOSYS
		}
		out := s.run(s.confined(try(slices.Collect(maps.Keys(want))...)...))
		for probe, errno := range want {
			if !strings.Contains(out, probe+" → "+errno.Error()) {
				s.Errorf("want %v for %s:\n%s", errno, probe, out)
			}
		}
	})
}

func TestOnlyPipesAreInherited(t *testing.T) {
	eachUser(t, func(s site) {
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
	eachUser(t, func(s site) {
		must.Do(s.T, os.Symlink("../../work/file", s.path("config/home/link")))
		s.Secrets = append(s.Secrets, s.path("config/home/link"))
		_, finish := s.start(s.confined("sh", "-c", `echo ready; read go; while grep -qs secret token later work/file; do sleep 0.05; done; echo covered`))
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
	testenv.Program(t, "mount")
	eachUser(t, func(s site) {
		mounts := []string{"unshare", "-Urm", "sh", "-c", `mkdir -p 'a b'; touch one; mount --bind config 'a b'; mount --bind config/home/key one; exec "$@"`, "-"}
		s.Secrets = []string{s.path("config/home")}
		reads := []string{"read=a b/home/key", "read=one"}
		s.expect("unconfined", s.run(append(mounts, try(reads...)...)), true, reads...)
		s.expect("confined", s.run(append(mounts, s.confined(try(reads...)...)...)), false, reads...)
	})
}

func TestNothingOutlivesTheCommandOrTheLauncher(t *testing.T) {
	eachUser(t, func(s site) {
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
	eachUser(t, func(s site) {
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
	eachUser(t, func(s site) {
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
		for _, c := range []struct {
			why string
			o   Options
		}{
			{"no such file", Options{Write: []string{s.path("missing")}}},
			{"nothing uncovers", Options{Read: []string{s.path("config/home/key")}}},
			{"nothing uncovers", Options{Write: []string{s.path("store/real")}}},
			{"not a Unix socket", Options{Sockets: []string{s.path("work/file")}}},
			{"undo the confinement", Options{Write: []string{"/"}}},
		} {
			named := s
			named.Write, named.Read, named.Sockets = c.o.Write, c.o.Read, c.o.Sockets
			refused(c.why, named.confined("echo", "started!")...)
		}
		must.Do(s.T, os.Link(s.path("token"), s.path("copy")))
		refused("another hard link", echo...)
	})
}
