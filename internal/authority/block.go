package authority

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
	"github.com/zanjir/zanjir/internal/text/timespan"
	"github.com/zanjir/zanjir/internal/token"
)

// memberBlocks bounds those in force that one member has made.
const memberBlocks = 1000

// blockCache is this node's copy of the blocks, which a decision reads without the system's lock.
//
// It is exact. On one node, Block renews it before it returns. With several, every lock
// on a task also reads how far the system's sequence has got, and Act decides on no older copy.
type blockCache struct {
	copy atomic.Pointer[blockCopy]
	// mu orders renewals, and keeps them from seeing a change of blocks that may yet fail to commit.
	mu sync.Mutex
}

type blockCopy struct {
	task.Blocks
	// asOf is a value of Ledger.SystemSeq from before the copy was made.
	asOf task.Ref
	// doubtful says that a change may have been committed since.
	doubtful bool
}

// blocksStale reports whether the copy may lack a block that was acknowledged before the last lock or read of heads.
func (a *Authority) blocksStale() bool {
	c := a.blocks.copy.Load()
	return c == nil || c.doubtful || c.asOf < a.ledger.SystemSeq()
}

// blocked returns the denial of an attempt by the copy as it is, or nil.
func (a *Authority) blocked(attempt *task.Attempt, now task.Time) *refusal.Error {
	if c := a.blocks.copy.Load(); c != nil && attempt != nil {
		return c.Check(attempt, now)
	}
	return nil
}

// serviceAttempt describes what a grant says to a service without acting. It is nil if there is no such service.
func (a *Authority) serviceAttempt(s *task.State, g *task.Grant, name string) *task.Attempt {
	service, ok := a.config().Service(name)
	if !ok {
		return nil
	}
	return s.Attempt(&task.Action{Grant: g.Ref, Target: service.Target, Credential: service.CredentialName()})
}

// renewBlocks brings a stale copy up to date. No task may be locked.
func (a *Authority) renewBlocks(ctx context.Context) error {
	if !a.blocksStale() {
		return nil
	}
	a.blocks.mu.Lock()
	defer a.blocks.mu.Unlock()
	if !a.blocksStale() {
		return nil
	}
	return a.copyBlocks(ctx)
}

// currentBlocks is renewBlocks for a caller that has not just locked a task.
func (a *Authority) currentBlocks(ctx context.Context) error {
	if a.ledger.Shared() {
		if _, err := a.ledger.Heads(ctx, []task.ID{task.SystemID}); err != nil {
			return a.ledger.Unavailable(err)
		}
	}
	return a.renewBlocks(ctx)
}

// copyBlocks needs the cache's lock. It cuts the streams that the new copy covers.
func (a *Authority) copyBlocks(ctx context.Context) error {
	fresh := &blockCopy{asOf: a.ledger.SystemSeq()}
	err := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) { fresh.Blocks = maps.Clone(s.System.Blocks) })
	if err != nil {
		fresh.doubtful = true
		if old := a.blocks.copy.Load(); old != nil {
			fresh.Blocks = old.Blocks
		}
	}
	a.blocks.copy.Store(fresh)
	a.cutBlocked(fresh.Blocks)
	return err
}

func (a *Authority) cutBlocked(blocks task.Blocks) {
	now := a.ledger.Now()
	a.streams.each(func(s *stream) {
		if why := s.blockedBy(blocks, now); why != nil {
			s.cancel(why)
		}
	})
}

func (s *stream) blockedBy(blocks task.Blocks, now task.Time) *refusal.Error {
	if s.attempt == nil {
		return nil
	}
	return blocks.Check(s.attempt, now)
}

// changeBlocks commits a change, and returns once this node decides by it.
func (a *Authority) changeBlocks(ctx context.Context, change func(system *ledger.Writer) error) error {
	a.blocks.mu.Lock()
	defer a.blocks.mu.Unlock()
	err := a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error { return change(system) })
	// Even a commit that failed may be on disk. A copy that cannot be made now is made before the next decision.
	_ = a.copyBlocks(context.WithoutCancel(ctx))
	return err
}

// Block holds requests back. Once it returns nil, none that the block covers is allowed. If it cannot
// write, it fails, but still cuts the streams on this node. The same block twice is one block.
func (a *Authority) Block(ctx context.Context, c identity.Caller, r zanjir.BlockRequest) (*zanjir.Block, error) {
	reason, err := require("reason", r.Reason, maxProse)
	if err != nil && (!r.DryRun || r.Reason != "") {
		return nil, err
	}
	b := &task.Block{Blocked: task.Blocked{Writes: r.Writes, By: c.Name(), Reason: reason}, Time: a.ledger.Now()}
	if r.TTL != "" {
		life, err := timespan.Parse(r.TTL)
		if err != nil {
			return nil, refusal.New(refusal.InvalidRequest, "%v", err)
		}
		b.Expires = b.Time.Add(life)
	}
	if err := a.readBlockSubject(ctx, c, r, &b.Blocked); err != nil {
		return nil, err
	}
	alone := task.Blocks{}
	alone.Add(b)
	if r.DryRun {
		shown := view.Block(b)
		shown.Preview = &zanjir.BlockPreview{Tasks: []zanjir.HeldTask{}}
		a.streams.each(func(s *stream) {
			if s.blockedBy(alone, b.Time) != nil {
				shown.Preview.Streams++
			}
		})
		return &shown, nil
	}
	b.ID = task.BlockPrefix + token.Random(token.HintLength)
	stored := b
	err = a.changeBlocks(ctx, func(system *ledger.Writer) error {
		all := system.State.System.Blocks
		if i := slices.IndexFunc(all[b.Key()], func(old *task.Block) bool { return repeats(old.Blocked, b.Blocked) }); i >= 0 {
			stored = all[b.Key()][i]
			system.Confirm()
			return nil
		}
		if err := admitBlock(c, all); err != nil {
			return err
		}
		b.Time = system.Now
		return system.Add(&b.Blocked)
	})
	if refusal.NameOf(err) == string(refusal.LedgerUnavailable) {
		a.cutBlocked(alone)
		return nil, refusal.Fail(refusal.LedgerUnavailable,
			"the block of %s is NOT recorded, so repeat it until it succeeds; its streams on this node are cut. Cause: %v", b.Key(), err)
	}
	return new(view.Block(stored)), err
}

// repeats reports whether a block says only what an older one does.
func repeats(old, b task.Blocked) bool {
	old.ID = b.ID
	return old == b
}

// admitBlock counts lapsed blocks too, since decisions pass over them for as long as they are kept.
func admitBlock(c identity.Caller, all task.Blocks) error {
	if c.Is(identity.Responder) {
		return nil
	}
	made := 0
	for b := range all.All() {
		if b.By == c.Name() {
			made++
		}
	}
	if made >= memberBlocks {
		return refusal.New(refusal.TooLarge,
			"a member is limited to %d blocks, with those that lapsed in the last day: lift some with `zanjir unblock`", memberBlocks)
	}
	return nil
}

// Unblock lifts a block. A member may lift only those that it made.
func (a *Authority) Unblock(ctx context.Context, c identity.Caller, id string) (*zanjir.Block, error) {
	var lifted zanjir.Block
	id = strings.TrimSpace(id)
	err := a.changeBlocks(ctx, func(system *ledger.Writer) error {
		b := system.State.System.Blocks.Find(id)
		if b == nil || b.Principal != "" && !c.Reads(b.Principal) {
			return refusal.New(refusal.NotFound, "there is no block %.60q in force: `zanjir blocks` lists them", id)
		}
		if b.By != c.Name() || b.Principal != c.Principal || b.Subject == b.Principal {
			if err := c.Require(identity.Responder); err != nil {
				return err
			}
		}
		lifted = view.Block(b)
		return system.Add(&task.Unblocked{ID: id, By: c.Name()})
	})
	return &lifted, err
}
