package cli

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// decoy returns the address of a server that nothing may call.
func (w *world) decoy(t *testing.T) string {
	s := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		t.Errorf("the decoy got %s %s", r.Method, r.URL)
		rw.WriteHeader(403)
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func TestOwnerKeyGoesToNoOtherServer(t *testing.T) {
	w := start(t)
	for _, cause := range []string{"is running: start one", "owner.key is sent only"} {
		cmd := w.command(t, "tasks")
		cmd.Env = append(cmd.Env, "ZANJIR_URL="+w.decoy(t))
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "set ZANJIR_KEY") || !strings.Contains(string(out), cause) {
			t.Errorf("%v: %s", err, out)
		}
		w.zanjir(t, "tasks") // This starts the home's server.
	}
}

func TestOneServerStartsForManyCommandsThoughItsPortIsTaken(t *testing.T) {
	w := start(t)
	w.env = append(w.env, "TEST_LISTEN="+strings.TrimPrefix(w.decoy(t), "http://"))
	outputs := make([]string, 4)
	var wg sync.WaitGroup
	for i := range outputs {
		wg.Go(func() {
			out, err := w.command(t, "run", "--purpose", "at once").CombinedOutput()
			if outputs[i] = string(out); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	wg.Wait()
	if all := strings.Join(outputs, ""); strings.Count(all, "started a server") != 1 {
		t.Errorf("want one start:\n%s", all)
	}
}

func TestAnHTTPSServerGetsAPlainRelay(t *testing.T) {
	w := start(t)
	key := strings.TrimSpace(w.zanjir(t, "principal", "add", "svc:remote", "--allow", "api.*"))
	_, after, _ := strings.Cut(w.zanjir(t, "status"), "http://")
	address, _, _ := strings.Cut(after, "\n")

	// TLS ends in front of the gateway, as at a load balancer.
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	front, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certified.TLS.Certificates})
	must.Do(t, err)
	defer front.Close()
	go func() {
		for outer, err := front.Accept(); err == nil; outer, err = front.Accept() {
			if inner, err := net.Dial("tcp", address); err == nil {
				go func() { _, _ = io.Copy(inner, outer); inner.Close() }()
				go func() { _, _ = io.Copy(outer, inner); outer.Close() }()
			}
		}
	}()
	w.write(t, "front.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})))
	remote := []string{"ZANJIR_URL=https://" + front.Addr().String(), "ZANJIR_KEY=" + key}

	cmd := w.command(t, "tasks")
	cmd.Env = append(cmd.Env, remote...)
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "set ZANJIR_CA") {
		t.Errorf("without its root: %v: %s", err, out)
	}
	cmd = w.command(t, "run", "--purpose", "far", "--allow", "api.*", "--",
		"zanjir", "spawn", "--as", "near", "--allow", "api.read", "--", "fetch", "GET", "https://api.test/a/b")
	cmd.Env = append(append(cmd.Env, remote...), "ZANJIR_CA=front.pem")
	if out := succeed(t, cmd); !strings.HasPrefix(out, "200 hello") {
		t.Errorf("through the relay: %s", out)
	}
}

func TestDefaultLives(t *testing.T) {
	w := start(t)
	w.zanjir(t, "run", "--purpose", "1h0m0s")
	w.zanjir(t, "run", "--purpose", "12h0m0s", "--", "zanjir", "version")
	w.zanjir(t, "run", "--purpose", "48h0m0s", "--ttl", "2d", "--", "zanjir", "version")
	tasks := decode[zanjir.Tasks](t, w.zanjir(t, "tasks", "--json")).Tasks
	for _, task := range tasks {
		if life := task.ExpiresAt.Sub(task.OpenedAt).Round(time.Minute).String(); life != task.Purpose {
			t.Errorf("a life of %s, want %s", life, task.Purpose)
		}
	}
	if len(tasks) != 3 {
		t.Errorf("%d tasks", len(tasks))
	}
}
