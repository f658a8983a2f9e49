package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

const (
	lookEvery = 500 * time.Millisecond
	// stepEntries is about how many entries are read between two commits of the progress.
	stepEntries = 50_000
	// lookBack is how many leaves before the last a new watch begins, to catch what was sealed since its rules came.
	lookBack    = 2000
	progressKey = "alerts/progress"
)

// A Watcher applies the rules under alerts to the entries, in the order of the Merkle log.
//
// Every node runs one, and all share one record of progress. A step reads on from
// there, and commits the new progress with the alerts that it found, unless another
// node has done so first. So each alert is found once, and a restart loses none.
type Watcher struct {
	Options
	Ledger    *ledger.Ledger
	Query     *query.Reader
	Authority *authority.Authority

	// known holds hosts that are not new, to save asking the ledger.
	known map[string]bool
	// sending counts this node's deliveries, by rule.
	mu         sync.Mutex
	sending    map[string]int
	deliveries sync.WaitGroup
}

// progress is how far the rules have been applied.
type progress struct {
	// Leaf is the next to read. Entries before Since came before the rules did.
	Leaf  int64     `json:"leaf"`
	Since task.Time `json:"since"`
	// Bursts holds the recent denials, by rule and task.
	Bursts map[string]*burst `json:"bursts,omitempty"`
}

// Fired is the data of an alert's webhook.
type Fired struct {
	ID        string `json:"id"`
	When      string `json:"when"`
	TaskID    string `json:"task_id"`
	Principal string `json:"principal"`
	Purpose   string `json:"purpose"`
	// Steps lead to the request that set the alert off, and GrantID is the last one's.
	Steps    []zanjir.Step `json:"steps"`
	GrantID  string        `json:"grant_id"`
	ActionID string        `json:"action_id,omitempty"`
	Target   string        `json:"target,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	// More counts further hosts of the task that may be new, and get no alert of their own.
	More   int    `json:"more,omitempty"`
	Count  int    `json:"count,omitempty"`
	Within string `json:"within,omitempty"`
	// Then is what the rule did to the task, unless Failure says why it could not.
	Then    string `json:"then,omitempty"`
	BlockID string `json:"block_id,omitempty"`
	Failure string `json:"failure,omitempty"`
	URL     string `json:"url"`
}

// Run watches, from a time on if no node has watched before, until ctx ends.
func (w *Watcher) Run(ctx context.Context, since task.Time) {
	w.known = map[string]bool{}
	w.sending = map[string]int{}
	defer w.deliveries.Wait()
	watching := true
	failing := false
	for ctx.Err() == nil {
		now := w.Ledger.Now()
		rules := w.Config().Alerts
		more := false
		var err error
		if len(rules) > 0 {
			watching = true
			more, err = w.step(ctx, rules, since)
			w.deliver(ctx, rules)
		} else if watching {
			err = w.forget(ctx)
			watching = err != nil
		}
		if len(rules) == 0 {
			since = now
		}
		if err != nil && !failing && ctx.Err() == nil {
			w.Log.Error("alerts are late, and will be tried again", "cause", err)
		}
		failing = err != nil
		if !more {
			select {
			case <-ctx.Done():
			case <-time.After(lookEvery):
			}
		}
	}
}

// forget drops the progress, so that rules which come back later do not act on old history.
func (w *Watcher) forget(ctx context.Context) error {
	stored, err := w.Ledger.Record(ctx, progressKey)
	if stored == nil {
		return err
	}
	return w.Ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		tx.Put(progressKey, nil)
		return nil
	})
}

// step applies the rules to the next entries, and reports whether there are more.
func (w *Watcher) step(ctx context.Context, rules []*config.Alert, since task.Time) (more bool, _ error) {
	stored, err := w.Ledger.Record(ctx, progressKey)
	if err != nil {
		return false, err
	}
	p := &progress{Since: since, Bursts: map[string]*burst{}}
	if stored == nil {
		last, err := merkle.New(w.Ledger).Checkpoint(ctx)
		if err != nil {
			return false, err
		}
		p.Leaf = max(last.Tree.N-lookBack, 0)
	} else if err := json.Unmarshal(stored, p); err != nil {
		return false, fmt.Errorf("%w: the record %s cannot be read", task.ErrDamaged, progressKey)
	}
	from := p.Leaf
	d := &detector{Watcher: w, rules: rules, progress: p, hosts: map[string]bool{}, newHosts: map[task.ID]*taskHosts{}}
	more, err = d.read(ctx)
	if err != nil || p.Leaf == from && stored != nil {
		return false, err
	}

	// The acts come first, and are safe to repeat: none is lost if this node stops before it commits.
	var letters []*letter
	for _, found := range d.findings {
		l, err := w.fire(ctx, found)
		if err != nil {
			return false, err
		}
		if l != nil {
			letters = append(letters, l)
		}
	}
	committed, err := w.commit(ctx, stored, p, letters)
	if committed {
		d.remember()
	}
	return more && err == nil, err
}

// commit stores the progress and its alerts, unless the progress is no longer what was read.
func (w *Watcher) commit(ctx context.Context, read []byte, p *progress, letters []*letter) (committed bool, _ error) {
	next, err := json.Marshal(p)
	if err != nil {
		return false, err
	}
	err = w.Ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		current, err := w.Ledger.Record(tx.Context(), progressKey)
		if err != nil || !bytes.Equal(current, read) {
			return err
		}
		tx.Put(progressKey, next)
		for _, l := range letters {
			l.put(tx)
		}
		committed = true
		return nil
	})
	return committed && err == nil, err
}

// fire does what a finding's rule says, and writes its webhook. It returns nil for a task that has been pruned.
func (w *Watcher) fire(ctx context.Context, found *finding) (*letter, error) {
	rule := found.rule
	f := &Fired{
		ID: found.id(), When: rule.When, TaskID: string(found.task), Target: found.target, Reason: string(found.reason),
		ActionID: found.task.Name(task.ActionPrefix, found.action), More: found.more, Count: rule.Count, Then: rule.Then,
	}
	caller := identity.Caller{Principal: "alert:" + rule.When, Role: identity.Responder}
	v, step, err := w.Query.Inspect(ctx, caller, found.task.Name(task.StepPrefix, found.step))
	if refusal.CodeOf(err) == refusal.NotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	f.Principal = v.Task.Principal
	f.Purpose = v.Task.Purpose
	f.GrantID = v.ID.Name(task.GrantPrefix, step.Grant)
	_, f.Steps = v.Path(step.Ref)
	f.URL = fmt.Sprintf("%s/tasks/%s?at=%s", w.Console, v.ID, v.ID.Name(task.StepPrefix, step.Ref))
	reason := "the task tried a host that no task had tried before"
	if rule.When == config.Denials {
		f.Within = timespan.Format(rule.Within)
		reason = fmt.Sprintf("the task had %d denials within %s", rule.Count, f.Within)
	}

	switch rule.Then {
	case config.ThenBlock:
		var b *zanjir.Block
		if b, err = w.Authority.Block(ctx, caller, zanjir.BlockRequest{Subject: f.TaskID, Reason: reason}); err == nil {
			f.BlockID = b.ID
		}
	case config.ThenRevoke:
		_, err = w.Authority.Revoke(ctx, caller, zanjir.RevokeRequest{Subject: f.TaskID, Reason: reason})
	}
	if why := refusal.In(err); why != nil {
		f.Failure = why.Detail
	} else if err != nil {
		return nil, err
	}
	body, err := message("alert."+rule.When, found.time.Shown(), f.text(), f)
	return &letter{ID: f.ID, Rule: rule.Key, Body: body, Made: w.Ledger.Now()}, err
}
