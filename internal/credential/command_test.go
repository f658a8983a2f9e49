package credential

import (
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// byCommand returns a function that gives the bearer token from a command, and one that lets its ttl pass.
func byCommand(t *testing.T, environ []string, source Source) (sent func() string, expire func()) {
	r := NewResolver(store{}, environ)
	t.Cleanup(func() { _ = r.Close() })
	var hours atomic.Int64
	r.Now = func() time.Time { return time.Unix(3600*hours.Load(), 0) }
	spec := must.Get(Bearer(source))
	return func() string {
		c, err := r.Resolve(t.Context(), spec, nil)
		if err != nil {
			return err.Error()
		}
		out := httptest.NewRequest("GET", "/", nil)
		must.Get(0, c.Apply(out))
		return strings.TrimPrefix(out.Header.Get("Authorization"), "Bearer ")
	}, func() { hours.Add(1) }
}

func TestConcurrentRequestsShareOneRun(t *testing.T) {
	dir := t.TempDir()
	script := filepath.Join(dir, "get.sh")
	must.Get(0, os.WriteFile(script, []byte("echo run >> runs; echo s3cr3t"), 0o600))
	source := CommandSource("key", []string{testenv.Program(t, "sh"), "get.sh"}, dir, time.Minute)
	sent, _ := byCommand(t, nil, source)
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() {
			if got := sent(); got != "s3cr3t" {
				t.Error(got)
			}
		})
	}
	requests.Wait()
	if runs := must.Get(os.ReadFile(filepath.Join(dir, "runs"))); string(runs) != "run\n" {
		t.Errorf("%q", runs)
	}
	if _, hidden := must.Get(Bearer(source)).Sources(); !slices.Contains(hidden, script) {
		t.Errorf("the script is not among %v", hidden)
	}
	flagged := CommandSource("key", []string{"get", "--file=get.sh"}, dir, time.Minute)
	if _, hidden := must.Get(Bearer(flagged)).Sources(); !slices.Contains(hidden, script) {
		t.Errorf("a flag's file is not among %v", hidden)
	}
}

func TestVaultServesARotatedValue(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Vault")
	}
	vault := testenv.Program(t, "vault")
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	must.Get(0, listener.Close())
	environ := []string{"HOME=" + t.TempDir(), "VAULT_ADDR=http://" + address, "VAULT_TOKEN=planted-root"}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(vault, args...)
		cmd.Env = environ
		return cmd
	}
	server := command("server", "-dev", "-dev-no-store-token", "-dev-root-token-id=planted-root", "-dev-listen-address="+address)
	must.Get(0, server.Start())
	stop := sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	defer stop()
	put := func(value string) {
		for limit := time.Now().Add(2 * time.Minute); command("kv", "put", "secret/app", "key="+value).Run() != nil; {
			if time.Now().After(limit) {
				t.Fatal("Vault took no value")
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	words := []string{vault, "kv", "get", "-field=key", "secret/app"}
	sent, expire := byCommand(t, environ, CommandSource("key", words, t.TempDir(), time.Minute))
	want := func(when, value string) {
		if got := sent(); got != value {
			t.Fatalf("%s: got %s, want %s", when, got, value)
		}
	}
	put("first")
	want("at first", "first")
	put("second")
	want("within the ttl", "first")
	expire()
	want("after it", "second")
	stop()
	expire()
	want("while Vault is down", "second")
}
