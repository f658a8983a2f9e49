//go:build unix

package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

func init() {
	// signals names each signal that it gets, and exits with 3 at SIGTERM.
	programs["signals"] = func() {
		c := make(chan os.Signal, 16)
		signal.Notify(c, syscall.SIGINT, syscall.SIGTERM)
		if len(os.Args) > 1 { // Out of the terminal's reach, it hears only what is forwarded.
			_ = syscall.Setpgid(0, 0)
		}
		fmt.Println("ready")
		time.AfterFunc(2*time.Minute, func() { os.Exit(1) })
		for s := range c {
			if fmt.Println("got", s); s == syscall.SIGTERM {
				os.Exit(3)
			}
		}
	}
}

// readUntil returns what r gives up to and including cue.
func readUntil(t *testing.T, r *bufio.Reader, cue string) string {
	t.Helper()
	var text []byte
	for !strings.HasSuffix(string(text), cue) {
		b, err := r.ReadByte()
		if err != nil {
			t.Fatalf("waiting for %q: %v, after %q", cue, err, text)
		}
		text = append(text, b)
	}
	return string(text)
}

func TestSignalsReachTheCommand(t *testing.T) {
	w := start(t)
	cmd := w.command(t, "run", "--purpose", "x", "--", "zanjir", "step", "s", "--", "signals")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // as under a supervisor, with no terminal
	pipe, err := cmd.StdoutPipe()
	must.Do(t, err)
	must.Do(t, cmd.Start())
	out := bufio.NewReader(pipe)
	readUntil(t, out, "ready")
	must.Do(t, cmd.Process.Signal(syscall.SIGINT))
	readUntil(t, out, "got interrupt")
	must.Do(t, cmd.Process.Signal(syscall.SIGTERM))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 3 {
		t.Errorf("%v, want the command's 3", cmd.ProcessState)
	}
	if task := decode[zanjir.Tasks](t, w.zanjir(t, "tasks", "--json")).Tasks[0]; task.State != "closed" {
		t.Errorf("the task is %s", task.State)
	}
}

func TestCtrlCArrivesOnce(t *testing.T) {
	for name, c := range map[string]struct {
		args []string
		cue  string
		want int
	}{
		"from the terminal": {nil, "got interrupt", 1},
		// Two signals close together may merge into one, so a copy is looked for alone.
		"and not from zanjir": {[]string{"aside"}, "^C", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			cmd := w.command(t, append([]string{"run", "--purpose", "x", "--", "signals"}, c.args...)...)
			terminal, err := pty.Start(cmd)
			must.Do(t, err)
			defer terminal.Close()
			out := bufio.NewReader(terminal)
			readUntil(t, out, "ready")
			fmt.Fprint(terminal, "\x03")
			seen := readUntil(t, out, c.cue)
			must.Do(t, cmd.Process.Signal(syscall.SIGTERM))
			seen += readUntil(t, out, "; closed")
			_ = cmd.Wait()
			if strings.Count(seen, "got interrupt") != c.want {
				t.Errorf("want %d interrupts: %q", c.want, seen)
			}
		})
	}
}

func TestASecretIsNotEchoed(t *testing.T) {
	w := start(t)
	cmd := w.command(t, "secret", "set", "typed")
	terminal, err := pty.Start(cmd)
	must.Do(t, err)
	defer terminal.Close()
	out := bufio.NewReader(terminal)
	readUntil(t, out, "(not shown): ")
	// The prompt comes an instant before the echo goes off, so wait for that itself.
	for deadline := time.Now().Add(30 * time.Second); echoes(t, terminal) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	fmt.Fprint(terminal, "hunter2\r")
	rest, _ := io.ReadAll(out)
	if err := cmd.Wait(); err != nil || strings.Contains(string(rest), "hunter2") || !strings.Contains(string(rest), "stored typed") {
		t.Errorf("%v: %q", err, rest)
	}
}

func echoes(t *testing.T, terminal *os.File) bool {
	stty := exec.Command(testenv.Program(t, "stty"), "-a")
	stty.Stdin = terminal
	return slices.Contains(strings.Fields(succeed(t, stty)), "echo")
}

func TestSIGHUPReloads(t *testing.T) {
	w := start(t)
	cmd := w.command(t, "serve", "--listen", "127.0.0.1:0")
	pipe, err := cmd.StderrPipe()
	must.Do(t, err)
	must.Do(t, cmd.Start())
	log := bufio.NewReader(pipe)
	readUntil(t, log, "http://127.0.0.1:")
	w.write(t, "home/zanjir.yaml", "colour: red\n")
	must.Do(t, cmd.Process.Signal(syscall.SIGHUP))
	readUntil(t, log, "the old configuration stays")
	if out := w.zanjir(t, "service", "list"); !strings.Contains(out, "api.test") {
		t.Errorf("after a bad file: %s", out)
	}
	must.Do(t, cmd.Process.Signal(syscall.SIGTERM))
	must.Do(t, cmd.Wait())
}

func TestFollowPrintsEachActionOnce(t *testing.T) {
	w := start(t)
	call := func(path string) {
		w.zanjir(t, "run", "--purpose", "x", "--allow", "api.read", "--", "fetch", "GET", "https://api.test"+path)
	}
	call("/call/first")
	cmd := w.command(t, "log", "--follow")
	pipe, err := cmd.StdoutPipe()
	must.Do(t, err)
	must.Do(t, cmd.Start())
	out := bufio.NewReader(pipe)
	seen := readUntil(t, out, "/call/first")
	call("/call/second")
	seen += readUntil(t, out, "/call/second")
	must.Do(t, cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait()
	if strings.Count(seen, "act_") != 2 || strings.Count(seen, "DECISION") != 1 {
		t.Errorf("want a header and two rows:\n%s", seen)
	}
}
