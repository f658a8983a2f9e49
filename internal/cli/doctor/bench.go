package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/server"
)

const clientTimeout = time.Minute

// A bench is a scratch gateway with one service for each client.
type bench struct {
	dir     string
	env     []string
	targets []target
	// confined is set where clients can be run as a plain run would.
	confined bool
	closers  []func()
}

// A target has two addresses on loopback. The client is given one, where
// nothing should ever arrive, and the gateway sends its requests to the other.
type target struct {
	url                string
	direct, attributed atomic.Bool
}

func newBench(ctx context.Context) (_ *bench, err error) {
	b := &bench{targets: make([]target, len(clients))}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	if b.dir, err = os.MkdirTemp("", "zanjir-doctor-"); err != nil {
		return nil, err
	}
	b.closers = append(b.closers, func() { _ = os.RemoveAll(b.dir) })
	config := "services:\n"
	for i := range b.targets {
		upstream, err := b.listen(&b.targets[i])
		if err != nil {
			return nil, err
		}
		config += fmt.Sprintf("  c%d: {url: %q, upstream: %q, routes: [{match: \"* /{path...}\", scope: c%[1]d.call}]}\n", i, b.targets[i].url, upstream)
	}
	if err := os.WriteFile(filepath.Join(b.dir, "Fetch.java"), []byte(fetchInJava), 0o600); err != nil {
		return nil, err
	}
	dir := home.Dir(filepath.Join(b.dir, "home"))
	if err := dir.Create(); err != nil {
		return nil, err
	}
	if err := home.WriteFile(filepath.Join(string(dir), "zanjir.yaml"), []byte(config)); err != nil {
		return nil, err
	}
	// The scratch server must not take the user's master key, or make one in its place.
	if path, set := os.LookupEnv("ZANJIR_MASTER_KEY_FILE"); set {
		_ = os.Unsetenv("ZANJIR_MASTER_KEY_FILE")
		b.closers = append(b.closers, func() { _ = os.Setenv("ZANJIR_MASTER_KEY_FILE", path) })
	}
	s, err := server.Start(ctx, server.Options{Home: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		return nil, fmt.Errorf("starting a scratch server: %w", err)
	}
	b.closers = append(b.closers, func() { _ = s.Close() })
	// NO_PROXY often names loopback, which would say nothing of other hosts.
	b.env = slices.DeleteFunc(launch.Outside(os.Environ()), func(entry string) bool { return strings.HasPrefix(strings.ToUpper(entry), "NO_PROXY=") })
	key, err := os.ReadFile(dir.OwnerKey())
	if err != nil {
		return nil, err
	}
	b.env = append(b.env, "ZANJIR_HOME="+string(dir), "ZANJIR_KEY="+string(key), "ZANJIR_CA=", "GIT_TERMINAL_PROMPT=0")
	b.confined = launch.CanConfine(b.dir, &zanjir.Environment{}) == nil
	return b, nil
}

func (b *bench) listen(t *target) (upstream string, err error) {
	named, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	// By name, since through a proxy npm cannot verify a certificate for an address.
	t.url = fmt.Sprintf("https://localhost:%d", named.Addr().(*net.TCPAddr).Port)
	go func() {
		for conn, err := named.Accept(); err == nil; conn, err = named.Accept() {
			t.direct.Store(true)
			_ = conn.Close()
		}
	}()
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Zanjir-Attribution") != "" {
			t.attributed.Store(true)
		}
	}))
	b.closers = append(b.closers, func() { _ = named.Close() }, s.Close)
	return s.URL, nil
}

func (b *bench) close() {
	for _, closer := range slices.Backward(b.closers) {
		closer()
	}
}

// command runs in the scratch folder, so that no project's settings or modules take part.
func (b *bench) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = b.dir
	cmd.Env = b.env
	cmd.WaitDelay = 2 * time.Second
	cmd.Cancel = func() error { return launch.Terminate(cmd.Process) }
	return cmd
}

// ourLines are those of run's own that follow the command's, or name what it withheld.
var ourLines = regexp.MustCompile(`(?s)zanjir: (withheld [^\n]*|(task |the command failed).*)`)

// run gives a command the URL of target i, and returns the start of what it printed.
func (b *bench) run(ctx context.Context, i int, command []string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	run := []string{"run", fmt.Sprint("--confine=", b.confined), "--allow", fmt.Sprintf("c%d.call", i), "--"}
	args := slices.Concat(run, command, []string{b.targets[i].url + "/doctor"})
	out, _ := b.command(ctx, self, args...).CombinedOutput() // Where the request went decides, not the status.
	if ctx.Err() != nil {
		return "no end after " + clientTimeout.String(), nil
	}
	said := ourLines.ReplaceAllString(string(out), "")
	return fmt.Sprintf("%.300s", cmp.Or(strings.Join(strings.Fields(said), " "), "it printed nothing")), nil
}
