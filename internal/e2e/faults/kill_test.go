package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

var (
	kills = flag.Int("kills", 6, "how often the server is killed")
	seed  = flag.Uint64("seed", 1, "chooses the moments")
)

// busyServer folds its journal far more often than a real one, and says when it
// begins and ends a fold or a checkpoint's commit, so that a kill can be aimed.
func busyServer() {
	serve(server.Options{WrapStore: func(store ledger.Store) ledger.Store {
		go func() {
			for range time.Tick(40 * time.Millisecond) {
				_ = announce("fold", func() error { return store.Compact(context.Background(), true) })
			}
		}()
		return announcing{store}
	}}, nil)
}

func announce(what string, do func() error) error {
	fmt.Println(what)
	defer fmt.Println("end of", what)
	return do()
}

type announcing struct{ ledger.Store }

func (s announcing) Begin(ctx context.Context) (ledger.StoreTx, error) {
	tx, err := s.Store.Begin(ctx)
	return announcingTx{tx}, err
}

type announcingTx struct{ ledger.StoreTx }

func (tx announcingTx) Commit(ctx context.Context, b *ledger.Batch) error {
	if len(b.Seals) == 0 {
		return tx.StoreTx.Commit(ctx, b)
	}
	return announce("checkpoint", func() error { return tx.StoreTx.Commit(ctx, b) })
}

// killDuring kills the server soon after it begins something or, given "", at
// any moment. It returns what was under way.
func (p *process) killDuring(what string, random *rand.Rand) map[string]bool {
	var aiming atomic.Bool
	begun, ended, underWay := make(chan struct{}, 1), make(chan struct{}), map[string]bool{}
	go func() {
		defer close(ended)
		for line, err := p.out.ReadString('\n'); err == nil; line, err = p.out.ReadString('\n') {
			name, end := strings.CutPrefix(strings.TrimSpace(line), "end of ")
			if underWay[name] = !end; !end && name == what && aiming.Swap(false) {
				begun <- struct{}{}
			}
		}
	}()
	time.Sleep(time.Duration(50+random.IntN(300)) * time.Millisecond)
	if delay := map[string]int{"fold": 4000, "checkpoint": 600}[what]; delay > 0 {
		aiming.Store(true)
		select {
		case <-begun:
		case <-time.After(time.Minute):
			p.t.Errorf("the server began no %s", what)
		}
		// A sleep this short would overshoot.
		for until := time.Now().Add(time.Duration(random.IntN(delay)) * time.Microsecond); time.Now().Before(until); {
			continue
		}
	}
	_ = p.cmd.Process.Kill()
	<-ended
	p.kill()
	return underWay
}

// promises are what was seen or acknowledged, and so must outlast a crash.
type promises struct {
	mu         sync.Mutex
	paths      []string
	tokens     map[string]string // to the answer that each must get
	checkpoint string
}

func (w *promises) note(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// load runs until the server is gone.
func (w *promises) load(p *process, round int) *sync.WaitGroup {
	var load sync.WaitGroup
	ctx, root := p.t.Context(), p.open("a.read", "b.read")
	for client := range 6 {
		load.Go(func() {
			for i := 0; p.get(root.Token, fmt.Sprintf("b/%d-%d-%d", round, client, i)) == "200"; i++ {
				continue
			}
		})
	}
	load.Go(func() {
		for i := 0; ; i++ {
			g, err := p.As(root.Token).Spawn(ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "child", Allow: []string{"a.read"}}})
			if err == nil && i%3 == 0 {
				g, err = p.OpenTask(ctx, zanjir.TaskRequest{Purpose: "faults", Terms: zanjir.Terms{Allow: []string{"a.read"}}})
			}
			answer := "200"
			if err == nil && i%2 == 0 {
				answer = "403 revoked"
				_, err = p.Revoke(ctx, zanjir.RevokeRequest{Subject: g.GrantID, Reason: "test"})
			}
			if err != nil {
				return
			}
			w.note(func() { w.tokens[g.Token] = answer })
		}
	})
	load.Go(func() {
		for i := round; ; i++ {
			c, err := p.Checkpoint(ctx)
			if err != nil {
				return
			}
			w.note(func() { w.checkpoint = c.Note })
			_, _ = p.Rotate(ctx, []string{"master", "signing", "ca"}[i%3], zanjir.RotationRequest{})
			time.Sleep(20 * time.Millisecond)
		}
	})
	return &load
}

func TestNothingSeenOrAcknowledgedIsLostToAKill(t *testing.T) {
	testenv.Slow(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	counts := map[string]int{}
	// A new home now and then keeps the checks from growing with the square of the kills.
	for left := *kills; left > 0 && !t.Failed(); left -= 10 {
		t.Run("", func(t *testing.T) { killRepeatedly(t, min(left, 10), random, counts) })
	}
	if t.Logf("%d kills with the seed %d: %v", *kills, *seed, counts); counts["requests"] == 0 || counts["tokens"] == 0 {
		t.Error("there was no load")
	}
}

func killRepeatedly(t *testing.T, rounds int, random *rand.Rand, counts map[string]int) {
	w := &promises{tokens: map[string]string{}}
	dir := newHome(t, servertest.Upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/check" && r.Header.Get("Authorization") != "Bearer planted-secret" {
			t.Errorf("%s came without the secret", r.URL.Path)
		}
		w.note(func() { w.paths = append(w.paths, r.URL.Path) })
	}))
	p := start(t, dir, "busy")
	got(p.SetSecret(t.Context(), "b-token", "planted-secret"))
	for round := range rounds {
		load := w.load(p, round)
		for what, underWay := range p.killDuring([]string{"", "fold", "checkpoint"}[round%3], random) {
			if underWay {
				counts["during a "+what]++
			}
		}
		load.Wait()
		fsck(t, dir, w.checkpoint)

		p = start(t, dir, "busy")
		var paths []string
		w.note(func() { paths = w.paths })
		recorded := p.allowed(zanjir.ActionQuery{})
		for _, path := range paths {
			if !recorded[path] {
				t.Fatalf("after kill %d, the upstream has seen %s, which has no record", round, path)
			}
		}
		for token, want := range w.tokens {
			if answer := p.get(token, "a/check"); answer != want {
				t.Fatalf("after kill %d, a token gets %q, want %q", round, answer, want)
			}
		}
		if counts["tokens"] += len(w.tokens); round == rounds-1 {
			counts["requests"] += len(recorded)
		}
		clear(w.tokens)
	}
	p.kill()
	fsck(t, dir, w.checkpoint)
}
