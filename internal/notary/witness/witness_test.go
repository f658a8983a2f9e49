package witness_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// A litewitness is the real program, on loopback, with an ssh-agent and a key of its own.
type litewitness struct {
	t             *testing.T
	dir, url, key string
}

func (w *litewitness) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.t.Context(), testenv.Program(w.t, program), args...)
	cmd.Dir = w.dir
	cmd.Env = []string{"HOME=" + w.dir, "SSH_AUTH_SOCK=agent.sock"}
	return cmd
}

func (w *litewitness) run(program string, args ...string) string {
	out, err := w.command(program, args...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v: %s", program, err, out)
	}
	return string(out)
}

// serve runs a program until the test ends, and returns a reader of what it has logged.
func (w *litewitness) serve(program string, args ...string) func() string {
	cmd := w.command(program, args...)
	log := must.Get(os.Create(filepath.Join(w.dir, program+".log")))
	cmd.Stderr = log
	must.Do(w.t, cmd.Start())
	w.t.Cleanup(func() {
		_ = cmd.Wait()
		_ = log.Close()
	})
	return func() string { return string(must.Get(os.ReadFile(log.Name()))) }
}

func startLitewitness(t *testing.T) *litewitness {
	w := &litewitness{t: t, dir: t.TempDir()}
	w.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
	w.serve("ssh-agent", "-D", "-a", "agent.sock")
	must.Eventually(t, "ssh-agent", func() bool { return w.command("ssh-add", "key").Run() == nil })
	fingerprint := strings.Fields(w.run("ssh-keygen", "-l", "-f", "key.pub"))[1]
	// It takes no port 0, so another program may take the port first.
	must.Eventually(t, "litewitness", func() bool {
		free := must.Get(net.Listen("tcp", "127.0.0.1:0"))
		must.Do(t, free.Close())
		w.url = "http://" + free.Addr().String()
		log := w.serve("litewitness", "-name", "witness.example", "-ssh-agent", "agent.sock", "-key", fingerprint, "-listen", free.Addr().String())
		var up bool
		must.Eventually(t, "its first answer", func() bool {
			if resp, err := http.Get(w.url); err == nil {
				up = strings.Contains(string(must.Get(io.ReadAll(resp.Body))), "witness.example")
				resp.Body.Close()
			}
			return up || strings.Contains(log(), "server error")
		})
		w.key = regexp.MustCompile(`witness\.example\+[^\s"]+`).FindString(log())
		return up
	})
	return w
}

// trust gives the witness the server's current key.
func (w *litewitness) trust(s *servertest.Server) {
	key := must.Get(s.Owner.SigningKeys(w.t.Context())).Keys
	origin, _, _ := strings.Cut(key[0].Note, "+")
	// The witness may hold its database's lock for a moment.
	ctl := func(args ...string) {
		must.Eventually(w.t, "witnessctl", func() bool { return w.command("witnessctl", args...).Run() == nil })
	}
	if len(key) == 1 {
		ctl("add-log", "-origin", origin)
	}
	ctl("add-key", "-origin", origin, "-key", key[0].Note)
}

func configFor(url, key string) string {
	return fmt.Sprintf("witnesses: [{url: %q, key: %q}]\n", url, key)
}

// verify exports a task, and requires the witness's cosignature on it.
func verify(t *testing.T, s *servertest.Server, id, witness string) error {
	var published string
	for _, key := range must.Get(s.Owner.SigningKeys(t.Context())).Keys {
		published += key.Note + "\n"
	}
	body := must.Get(s.Owner.Evidence(t.Context(), zanjir.EvidenceQuery{Task: id}))
	defer body.Close()
	bundle := must.Get(io.ReadAll(body))
	o := evidence.Options{Keys: must.Get(evidence.ParseKeys(published))}
	must.Get(evidence.Verify(bytes.NewReader(bundle), o))
	o.Witnesses = must.Get(evidence.ParseWitnesses(witness))
	_, err := evidence.Verify(bytes.NewReader(bundle), o)
	return err
}

func awaitWitnessed(t *testing.T, s *servertest.Server, id, witness string) {
	t.Helper()
	must.Eventually(t, "a witnessed bundle", func() bool { return verify(t, s, id, witness) == nil })
}

func wantUnwitnessed(t *testing.T, s *servertest.Server, id, witness string) {
	t.Helper()
	if err := verify(t, s, id, witness); !strings.HasPrefix(fmt.Sprint(err), "not_witnessed") {
		t.Errorf("got %v", err)
	}
}

// awaitProblem waits until the status and the metrics tell of the witness's problem or, given "", of none.
func awaitProblem(t *testing.T, s *servertest.Server, words string) {
	t.Helper()
	want := min(1, len(words))
	must.Eventually(t, fmt.Sprintf("the problem %q", words), func() bool {
		status := must.Get(s.Owner.Status(t.Context()))
		resp := must.Get(http.Get(s.Node.ConsoleURL() + "/metrics"))
		defer resp.Body.Close()
		return len(status.Warnings) == want && strings.Contains(status.Witnesses[0].Problem, words) &&
			strings.Contains(string(must.Get(io.ReadAll(resp.Body))), fmt.Sprintf("\nzanjir_witnesses_failing %d\n", want))
	})
}

func TestLitewitnessCosignsOneHistoryOnly(t *testing.T) {
	t.Parallel()
	w := startLitewitness(t)
	config := configFor(w.url, w.key)
	s := servertest.New(t, config)
	root := s.Open("web.read")
	wantUnwitnessed(t, s, root.TaskID, w.key)
	awaitProblem(t, s, "zanjir pubkey")

	w.trust(s)
	awaitWitnessed(t, s, root.TaskID, w.key)
	awaitProblem(t, s, "")
	backup := must.Get(s.Owner.Backup(t.Context()))
	defer backup.Close()
	saved := must.Get(io.ReadAll(backup))

	s.Spawn(root, "reader")
	awaitWitnessed(t, s, root.TaskID, w.key)
	// With no export to ask for it, the witness still keeps up.
	s.Open()
	size := must.Get(s.Owner.Checkpoint(t.Context())).Size
	must.Eventually(t, "a cosignature", func() bool { return must.Get(s.Owner.Status(t.Context())).Witnesses[0].Size >= size })

	fork := servertest.New(t, config, func(o *server.Options) {
		for from, to := range map[string]string{s.Home.MasterKey(): o.Home.MasterKey(), s.Home.OwnerKey(): o.Home.OwnerKey()} {
			must.Do(t, os.WriteFile(to, must.Get(os.ReadFile(from)), 0o600))
		}
		must.Get(server.Restore(t.Context(), *o, bytes.NewReader(saved), true))
	})
	// The fork's log is shorter than the witness's at first, then as long, and then longer.
	for range 5 {
		wantUnwitnessed(t, fork, fork.Open().TaskID, w.key)
		awaitProblem(t, fork, "another history")
	}

	must.Get(s.Owner.Rotate(t.Context(), "signing", zanjir.RotationRequest{}))
	w.trust(s)
	awaitWitnessed(t, s, s.Open().TaskID, w.key)
}

func TestAWitnessThatIsAwayHoldsNothingUp(t *testing.T) {
	t.Parallel()
	w := startLitewitness(t)
	var away atomic.Bool
	back := make(chan struct{})
	relay := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(w.url)))
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body := must.Get(io.ReadAll(r.Body))
		if strings.Contains(string(body), "\ntime ") {
			t.Errorf("the checkpoint has an extension line: %s", body)
		}
		if away.Load() {
			select {
			case <-back:
			case <-r.Context().Done():
				return
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		relay.ServeHTTP(rw, r)
	}))
	t.Cleanup(front.Close)
	s := servertest.New(t, servertest.Upstream(t, func(http.ResponseWriter, *http.Request) {})+configFor(front.URL+"/", w.key))
	w.trust(s)
	old := s.Open()
	awaitWitnessed(t, s, old.TaskID, w.key)

	away.Store(true)
	s.Restart()
	recent := s.Open("a.read")
	wantUnwitnessed(t, s, recent.TaskID, w.key)
	awaitProblem(t, s, " ")
	if status := s.Get(recent.Token, "a/x"); status != http.StatusOK {
		t.Errorf("a request gets %d", status)
	}
	must.Do(t, verify(t, s, old.TaskID, w.key))

	close(back)
	awaitWitnessed(t, s, recent.TaskID, w.key)
	awaitProblem(t, s, "")
}

func TestOnlyACosignatureCounts(t *testing.T) {
	t.Parallel()
	key := startLitewitness(t).key
	for words, answer := range map[string]http.HandlerFunc{
		"no cosignature": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "— witness.example AAAAAAAA\n")
		},
		"307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"each time": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "0", http.StatusConflict) },
	} {
		impostor := httptest.NewServer(answer)
		t.Cleanup(impostor.Close)
		s := servertest.New(t, configFor(impostor.URL, key))
		wantUnwitnessed(t, s, s.Open().TaskID, key)
		awaitProblem(t, s, words)
	}
}
