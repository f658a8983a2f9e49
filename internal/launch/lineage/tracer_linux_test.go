package lineage

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// run starts a script in which `eval "$CONNECT"` connects and then waits for the other side to hang up.
func run(t testing.TB, address, script string) (*Tracer, net.Listener) {
	if !Available() {
		t.Skip("this kernel cannot look up a socket")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Skip(err)
	}
	to := listener.Addr().(*net.TCPAddr)
	cmd := exec.Command(testenv.Program(t, "bash"), "-c", script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), fmt.Sprintf("CONNECT=exec 3<>/dev/tcp/%s/%d; read <&3", to.IP, to.Port)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must.Do(t, cmd.Start())
	handle := must.Get(OpenSockets())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		_ = listener.Close()
		_ = handle.Close()
	})
	return New(cmd.Process.Pid, handle), listener
}

func traceOne(t *testing.T, address, script string) *agent.Report {
	tracer, listener := run(t, address, script)
	conn := must.Get(listener.Accept())
	defer conn.Close()
	return tracer.Trace(conn)
}

func TestAConnectionLeadsToItsProcessAndItsTwins(t *testing.T) {
	const script = `export CODEX_THREAD_ID=t
		CODEX_TOOL_CALL_ID=c bash -c 'touch "$0"; sleep 600' "$FLAG" &
		until [ -e "$FLAG" ]; do sleep 0.01; done
		CODEX_TOOL_CALL_ID=c bash -c '(exec -a client bash -c "eval \"\$CONNECT\""); true'; wait`
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			r := traceOne(t, address, fmt.Sprintf("FLAG=%s/flag; %s", t.TempDir(), script))
			if !r.Rooted || r.Program != "client" || len(r.Lineage) != 3 {
				t.Fatalf("got %+v", r)
			}
			if shell := r.Lineage[1]; shell.Mark != (agent.Mark{Thread: "t", Call: "c"}) || len(shell.Twins) != 1 || shell.Start > r.Now {
				t.Errorf("the shell is %+v", shell)
			}
		})
	}
}

func TestADetachedProcessIsNotRooted(t *testing.T) {
	flag := t.TempDir() + "/flag"
	r := traceOne(t, "127.0.0.1:0", fmt.Sprintf(`(bash -c 'until [ -e %s ]; do sleep 0.01; done; eval "$CONNECT"' &); touch %[1]s; sleep 600`, flag))
	if r.Rooted || r.Program != "bash" {
		t.Errorf("got %+v", r)
	}
}

// BenchmarkTrace traces one connection after another, in a run of 200 processes. Its client is
// either new each time, or the oldest of them, as if it had never connected before.
func BenchmarkTrace(b *testing.B) {
	const crowd = `for i in $(seq 200); do CODEX_TOOL_CALL_ID=$i sleep 600 & done; `
	for name, script := range map[string]string{
		"new":    crowd + `while :; do CODEX_TOOL_CALL_ID=c bash -c 'eval "$CONNECT"'; done`,
		"oldest": crowd + `while :; do eval "$CONNECT"; done`,
	} {
		b.Run(name, func(b *testing.B) {
			tracer, listener := run(b, "127.0.0.1:0", script)
			for b.Loop() {
				b.StopTimer()
				conn := must.Get(listener.Accept())
				tracer.recent = nil
				delete(tracer.counts, tracer.command)
				b.StartTimer()
				if !tracer.Trace(conn).Rooted {
					b.Fatal("it was not traced")
				}
				_ = conn.Close()
			}
		})
	}
}
