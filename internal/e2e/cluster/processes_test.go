package cluster

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
)

// A cluster is three server processes.
type cluster struct {
	*testing.T
	upstream *upstream
	nodes    [3]*node
	key      string
}

type node struct {
	home     home.Dir
	database string
	url      atomic.Value
	process  *exec.Cmd
	log      bytes.Buffer
	allowed  atomic.Int64
}

func (n *node) URL() string { return n.url.Load().(string) }

// newCluster starts the nodes together, on an empty database. The last reaches it at its own URL.
func newCluster(t *testing.T, database, lastDatabase string) *cluster {
	c := &cluster{T: t, upstream: newUpstream(t)}
	for i, database := range []string{database, database, lastDatabase} {
		dir := t.TempDir()
		must.Do(t, os.WriteFile(filepath.Join(dir, "zanjir.yaml"), []byte(c.upstream.config()), 0o600))
		must.Do(t, os.WriteFile(filepath.Join(dir, "master.key"), bytes.Repeat([]byte("ab"), 32), 0o600))
		n := &node{home: home.Dir(dir), database: database}
		c.nodes[i] = n
		c.launch(n)
		t.Cleanup(func() {
			if n.kill(); t.Failed() || strings.Contains(n.log.String(), "DATA RACE") {
				t.Errorf("the log of node %d:\n%s", i, &n.log)
			}
		})
	}
	for _, n := range c.nodes {
		c.await(n)
		key, _ := os.ReadFile(n.home.OwnerKey())
		c.key += strings.TrimSpace(string(key))
	}
	equal(t, "owners' keys", strings.Count(c.key, "zk_"), 1)
	return c
}

func (n *node) command(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = []string{"ZANJIR_TEST_NODE=1", "ZANJIR_HOME=" + string(n.home)}
	_, _ = cmd.StdinPipe()
	return cmd
}

func (c *cluster) launch(n *node) {
	n.process = n.command("serve", "--listen", "127.0.0.1:0", "--database", n.database, "--log-format", "json")
	n.process.Stderr = &n.log
	_ = os.Remove(filepath.Join(string(n.home), "server.url"))
	must.Do(c, n.process.Start())
}

func (c *cluster) await(n *node) {
	must.Eventually(c, "the node listens", func() bool {
		url, _ := n.home.Running()
		if url != "" {
			n.url.Store(url)
		}
		return url != ""
	})
}

func (n *node) kill() {
	_ = n.process.Process.Kill()
	_ = n.process.Wait()
}

// at returns a node's address, counting round.
func (c *cluster) at(i int) string { return c.nodes[i%len(c.nodes)].URL() }

func (c *cluster) owner(i int) *zanjir.Client {
	return &zanjir.Client{URL: c.at(i), Credential: c.key, HTTP: client}
}

// load keeps each node busy with a task that all share and with one of its own.
// Stopping it counts the results.
func (c *cluster) load() (stop func() map[string]int) {
	ctx, cancel := context.WithTimeout(c.Context(), 5*time.Minute)
	var clients sync.WaitGroup
	var mu sync.Mutex
	results := map[string]int{}
	shared := open(c, c.owner(0), terms("shop.read"))
	for i, n := range c.nodes {
		for _, task := range []*zanjir.Issued{shared, shared, open(c, c.owner(i), terms("shop.read"))} {
			clients.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
					got, _, _ := strings.Cut(act(n.URL(), task.Token, item()), ":")
					if got == "ok" {
						n.allowed.Add(1)
					}
					mu.Lock()
					results[got]++
					mu.Unlock()
				}
			})
		}
	}
	c.Cleanup(clients.Wait)
	return func() map[string]int {
		cancel()
		clients.Wait()
		c.Logf("the load got %v", results)
		return results
	}
}

// serves waits until each of the nodes has allowed more of the load.
func (c *cluster) serves(nodes ...*node) (took time.Duration) {
	for _, n := range nodes {
		before := n.allowed.Load()
		took += must.Eventually(c, "the node serves", func() bool { return n.allowed.Load() > before+20 })
	}
	return took
}
