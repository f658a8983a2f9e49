// Package fsck checks a whole ledger, and changes nothing in it.
//
// It trusts the signed checkpoint, and derives all else. The log's leaves must
// hash to the checkpoint; each sequence's entries must lead to its leaves, and
// obey the laws of package task; and every head, summary, snapshot and index
// must be what the entries make. It reads through ledger.Store, so one check
// serves every store, in use or not.
package fsck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/prune"
	"github.com/zanjir/zanjir/internal/notary/backup"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/task"
)

const maxProblems = 100

// Options say what to check a ledger against.
type Options struct {
	// KeyFile holds the master key.
	KeyFile string
	// Checkpoint, if not empty, is a signed checkpoint that the log must extend.
	Checkpoint string
}

type checker struct {
	Options
	ctx    context.Context
	store  ledger.Store
	ledger *ledger.Reader
	merkle *merkle.Log
	report zanjir.FsckReport
	// newer is the first entry that only a newer version can check.
	newer error

	// The ledger may move on meanwhile. The log and the records are judged as of the cut.
	cut *merkle.Cut
	// trails hold what the log says of each sequence that has not been replayed yet.
	trails map[task.ID]*trail
	// unsealed are the heads that were past their leaves.
	unsealed map[task.ID]task.Head
	prunings *prune.Index
	hosts    map[task.ID]prune.Hosts
	samples  map[ledger.RunFilter][]sample
}

// Run fails only if it could not look. What it finds is in the report.
func Run(ctx context.Context, store ledger.Store, o Options) (*zanjir.FsckReport, error) {
	reader := ledger.NewReader(store)
	c := &checker{
		Options: o, ctx: ctx, store: store, ledger: reader, merkle: merkle.New(reader),
		prunings: prune.IndexAfter(reader, 0), report: zanjir.FsckReport{Problems: []string{}},
		trails: map[task.ID]*trail{}, unsealed: map[task.ID]task.Head{},
		samples: map[ledger.RunFilter][]sample{},
	}
	err := backup.CheckComplete(ctx, store)
	if err == nil {
		c.cut, err = merkle.TakeCut(ctx, store)
	}
	if err != nil && !damage(err) {
		return nil, err
	} else if c.note("", err) {
		return &c.report, nil
	}
	for _, leaf := range c.cut.Unsealed {
		c.unsealed[leaf.Task] = leaf.Head
	}
	c.note("the database", store.Check(ctx))
	if c.note("the Merkle log", c.log()) {
		// Without the leaves, every task would be reported too.
		return &c.report, ctx.Err()
	}
	c.system()
	c.note("the hosts of pruned tasks", c.readHosts())
	c.tasks()
	c.indexes()
	if c.newer != nil && len(c.report.Problems) == 0 {
		return nil, c.newer
	}
	return &c.report, ctx.Err()
}

// note reports whether there is an error, and lists it if it is damage.
func (c *checker) note(where string, err error) bool {
	if errors.Is(err, task.ErrNewer) {
		c.newer = cmp.Or(c.newer, fmt.Errorf("%s: %w", where, err))
	} else if err != nil && len(c.report.Problems) < maxProblems {
		text := strings.Replace(err.Error(), task.ErrDamaged.Error()+": ", "", 1)
		c.report.Problems = append(c.report.Problems, strings.TrimPrefix(where+": "+text, ": "))
	}
	return err != nil
}

func (c *checker) system() {
	const where = "the system's entries"
	var atCut *task.System
	_, err := c.replay(task.SystemID, func(s *task.State) (err error) {
		if s.Head == c.cut.System {
			s, err = clone(s)
			atCut = s.System
		}
		return err
	})
	if c.note(where, err) {
		return
	} else if atCut == nil {
		c.note(where, fmt.Errorf("they do not lead to entry %d, where they end", c.cut.System.Seq))
		return
	}
	c.keys(atCut)
}

func (c *checker) tasks() {
	for summary, err := range c.ledger.Tasks(c.ctx, ledger.TaskFilter{}) {
		if c.note("the list of tasks", err) || c.ctx.Err() != nil {
			return
		}
		c.note(string(summary.ID), c.task(summary))
	}
	for id := range c.unsealed {
		c.trails[id] = nil
	}
	for _, id := range slices.Sorted(maps.Keys(c.trails)) {
		c.note(string(id), fmt.Errorf("it has had entries, and is missing from the list of tasks"))
	}
}
