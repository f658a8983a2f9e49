// Package witness has the log's checkpoints cosigned by outside witnesses.
//
// A witness cosigns only a checkpoint that extends the last one it saw, so the
// operator cannot get its signature on two logs. Each witness's latest
// cosignature is a record in the ledger, which all nodes share. Nothing on a
// request's path waits for a witness.
package witness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

const (
	askEvery       = time.Second
	retryAfter     = 5 * time.Second
	requestTimeout = 10 * time.Second
	// exportWait is how long an export waits for a witness to cosign its task.
	exportWait = 2 * time.Second
	// maxConflicts allows for other nodes that move the witness on meanwhile.
	maxConflicts = 3
)

// A Witness is one that the operator configured.
type Witness struct {
	URL string
	Key attest.WitnessKey
}

// Options say whom a Client asks, and how.
type Options struct {
	// Witnesses returns those in force.
	Witnesses func() []Witness
	Transport func() http.RoundTripper
	Log       *slog.Logger
}

// A Client is safe for concurrent use.
type Client struct {
	Options
	ledger *ledger.Ledger
	merkle *merkle.Log
	sign   merkle.Signer

	// life ends with Run.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	contacts map[string]*contact
}

// A contact is how this node's attempts to reach one witness have gone.
type contact struct {
	// pending is closed when the attempt under way ends. It is nil between attempts.
	pending      chan struct{}
	began, ended time.Time
	// failure is that of the last attempt, and slow says that it failed only after a long wait.
	failure error
	slow    bool
}

// New returns a Client for the log of l. sign makes the bare checkpoints that witnesses are given.
func New(l *ledger.Ledger, log *merkle.Log, sign merkle.Signer, o Options) *Client {
	life, end := context.WithCancel(context.Background())
	return &Client{Options: o, ledger: l, merkle: log, sign: sign, life: life, end: end, contacts: map[string]*contact{}}
}

// Run keeps each witness up to date until ctx ends, and then ends the attempts under way.
func (c *Client) Run(ctx context.Context) {
	tick := time.NewTicker(askEvery)
	defer tick.Stop()
	for ctx.Err() == nil {
		for _, w := range c.Witnesses() {
			if last := c.last(w); last.failure == nil || time.Since(last.ended) >= retryAfter {
				c.ask(w)
			}
		}
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.workers.Wait()
}

func (c *Client) last(w Witness) contact {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.contacts[w.Key.Text]; known != nil {
		return *known
	}
	return contact{}
}

// ask begins an attempt unless one is under way, and returns the contact as it then stands.
func (c *Client) ask(w Witness) contact {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.contacts[w.Key.Text]
	if known == nil {
		known = &contact{}
		c.contacts[w.Key.Text] = known
	}
	if known.pending == nil && c.life.Err() == nil {
		known.pending = make(chan struct{})
		known.began = time.Now()
		c.workers.Go(func() { c.finish(w, known, c.update(w)) })
	}
	return *known
}

func (c *Client) finish(w Witness, known *contact, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if failure != nil && known.failure == nil && c.life.Err() == nil {
		c.Log.Warn("a witness does not cosign", "witness", w.Key.Name(), "cause", failure)
	} else if failure == nil && known.failure != nil {
		c.Log.Info("a witness cosigns again", "witness", w.Key.Name())
	}
	close(known.pending)
	*known = contact{ended: time.Now(), failure: failure, slow: failure != nil && time.Since(known.began) > exportWait}
}

// update has the witness cosign the latest checkpoint, unless it has.
func (c *Client) update(w Witness) error {
	ctx, cancel := context.WithTimeout(c.life, requestTimeout)
	defer cancel()
	stored, err := c.stored(ctx, w)
	if err != nil {
		return err
	}
	old := stored.Tree.N
	for range maxConflicts {
		latest, err := c.merkle.Checkpoint(ctx)
		if err != nil || latest.Tree.N == 0 || latest.Tree == stored.Tree {
			return err
		}
		if old > latest.Tree.N {
			return errForked
		}
		cosigned, err := c.cosign(ctx, w, old, latest.Tree)
		if conflict, ok := errors.AsType[*sizeConflict](err); ok {
			old = conflict.known
			continue
		} else if err != nil {
			return err
		}
		return c.store(ctx, w, cosigned)
	}
	return errors.New("it names another size of the log each time")
}

func (c *Client) cosign(ctx context.Context, w Witness, old int64, tree tlog.Tree) (attest.Cosigned, error) {
	var proof tlog.TreeProof
	checkpoint, err := c.sign(ctx, tree)
	if err == nil && old > 0 {
		proof, err = tlog.ProveTree(tree.N, old, c.merkle.Hashes(ctx))
	}
	if err != nil {
		return attest.Cosigned{}, c.ledger.Unavailable(err)
	}
	return c.addCheckpoint(ctx, w, old, proof, checkpoint)
}

func recordKey(w Witness) string { return "witness/" + task.HashOf(w.Key.Text).String() }

// stored returns the witness's latest cosignature. Its tree is empty if there is none.
func (c *Client) stored(ctx context.Context, w Witness) (attest.Cosigned, error) {
	record, err := c.ledger.Record(ctx, recordKey(w))
	// One that cannot be read is as good as none, and the next replaces it.
	cosigned, _ := w.Key.Open(string(record))
	return cosigned, err
}

func (c *Client) store(ctx context.Context, w Witness, cosigned attest.Cosigned) error {
	return c.ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		// Another node may have stored a later one.
		stored, err := c.stored(tx.Context(), w)
		if err == nil && stored.Tree.N < cosigned.Tree.N {
			tx.Put(recordKey(w), []byte(cosigned.Note))
		}
		return err
	})
}

// Covering returns a cosigned checkpoint that includes a leaf, from each
// witness that has given one or gives one within exportWait.
func (c *Client) Covering(ctx context.Context, leaf int64) ([]attest.Cosigned, error) {
	witnesses := c.Witnesses()
	var waiting sync.WaitGroup
	for _, w := range witnesses {
		waiting.Go(func() { c.await(ctx, w, leaf) })
	}
	waiting.Wait()
	var covering []attest.Cosigned
	for _, w := range witnesses {
		cosigned, err := c.stored(ctx, w)
		if err != nil {
			return nil, err
		}
		if cosigned.Tree.N > leaf {
			covering = append(covering, cosigned)
		}
	}
	return covering, nil
}

func (c *Client) await(ctx context.Context, w Witness, leaf int64) {
	// The first attempt may have begun before the leaf was sealed, but the second has not.
	for range 2 {
		if stored, err := c.stored(ctx, w); err != nil || stored.Tree.N > leaf {
			return
		}
		attempt := c.ask(w)
		if attempt.pending == nil || attempt.slow {
			return
		}
		select {
		case <-attempt.pending:
		case <-time.After(exportWait - time.Since(attempt.began)):
			return
		case <-ctx.Done():
			return
		}
	}
}

// A Status says how one witness stands.
type Status struct {
	Name string
	// Cosigned is its latest cosignature, and Behind counts the leaves since.
	Cosigned attest.Cosigned
	Behind   int64
	// Problem is nil unless it is away, or refuses.
	Problem error
}

// Status describes each witness in force.
func (c *Client) Status(ctx context.Context) ([]Status, error) {
	var all []Status
	for _, w := range c.Witnesses() {
		stored, err := c.stored(ctx, w)
		if err != nil {
			return nil, err
		}
		latest, err := c.merkle.Checkpoint(ctx)
		if err != nil {
			return nil, c.ledger.Unavailable(err)
		}
		last := c.last(w)
		status := Status{Name: w.Key.Name(), Cosigned: stored, Behind: latest.Tree.N - stored.Tree.N, Problem: last.failure}
		if last.failure == nil && last.pending != nil && time.Since(last.began) > exportWait {
			status.Problem = fmt.Errorf("it has not answered for %s", time.Since(last.began).Round(time.Second))
		}
		all = append(all, status)
	}
	return all, nil
}
