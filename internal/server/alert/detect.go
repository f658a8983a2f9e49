package alert

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	// hostsPerStep is how many new hosts of one task get an alert each in one step. The last counts the rest.
	hostsPerStep = 10
	// mostKnown bounds the hosts that a node remembers.
	mostKnown = 100_000
	// disorder is well above how far times go back from one task's leaf to another's.
	disorder = 10 * time.Second
)

// A finding is an entry that sets a rule off.
type finding struct {
	rule *config.Alert
	sighting
	more int
}

// A sighting is an action, a refused spawn, or refusals that came too fast to list.
type sighting struct {
	task              task.ID
	seq, step, action task.Ref
	time              task.Time
	target            string
	reason            refusal.Code
	// denials is 0 for an action that was allowed.
	denials uint64
}

// id is the same on every node, so that a receiver can tell a repeat.
func (f *finding) id() string {
	return "alr_" + task.HashOf(fmt.Sprint(f.rule.Key, f.task, f.seq)).String()[:24]
}

// A burst is one task's latest denials under one rule.
type burst struct {
	// Times are those within the rule's span. They are dropped once it has fired.
	Times []int64 `json:"times,omitempty"`
	Fired bool    `json:"fired,omitempty"`
	// Ends is when the burst is over, if no denial comes first. The rule can then fire again.
	Ends task.Time `json:"ends"`
}

// taskHosts is what one task's new hosts have set off in one step.
type taskHosts struct {
	count int
	last  []*finding
}

// A detector finds what the entries of one step set off.
type detector struct {
	*Watcher
	rules    []*config.Alert
	progress *progress
	findings []*finding
	// hosts are those that this step has found not to be new from now on.
	hosts    map[string]bool
	newHosts map[task.ID]*taskHosts
	latest   task.Time
}

// read moves the progress past the next leaves, and reports whether there are more.
func (d *detector) read(ctx context.Context) (more bool, _ error) {
	entries := task.Ref(0)
	for leaf, err := range merkle.New(d.Ledger).Leaves(ctx, d.progress.Leaf) {
		more = entries >= stepEntries
		if more {
			break
		}
		if err == nil {
			err = d.readLeaf(ctx, leaf)
		}
		if err != nil {
			return false, err
		}
		entries += leaf.Head.Seq - leaf.After
		d.progress.Leaf = leaf.Index + 1
	}
	maps.DeleteFunc(d.progress.Bursts, func(_ string, b *burst) bool { return b.Ends.Add(disorder) < d.latest })
	return more, nil
}

func (d *detector) readLeaf(ctx context.Context, leaf merkle.IndexedLeaf) error {
	if leaf.Task == task.SystemID {
		return nil
	}
	for raw, err := range d.Ledger.Entries(ctx, leaf.Task, leaf.After) {
		kind, seq, at := raw.Peek()
		if err != nil || seq > leaf.Head.Seq {
			return err
		}
		if at < d.progress.Since || kind != task.KindAction && kind != task.KindSpawnRefused && kind != task.KindUnlisted {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return err
		}
		d.latest = max(d.latest, at)
		s := sight(leaf.Task, e)
		d.countDenials(s)
		if err := d.checkHost(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func sight(id task.ID, e *task.Entry) sighting {
	s := sighting{task: id, seq: e.Seq, time: e.Time}
	if unlisted, ok := e.Body.(*task.Unlisted); ok {
		s.step = unlisted.Grant
		s.denials = unlisted.Count
		return s
	}
	like, _ := task.LikeOf(e.Body)
	s.step = task.StepOf(e.Body)
	s.target = like.Target
	s.reason = like.Reason
	if !like.Spawn() {
		s.action = e.Seq
	}
	if !like.Allowed() {
		s.denials = 1
	}
	return s
}

// counts reports whether a rule counts a denial. Unless it names them, it leaves out those of a task
// that is stopped or waiting already. Unlisted refusals have no reason, and go with those before them.
func counts(rule *config.Alert, s sighting, b *burst) bool {
	switch {
	case s.reason == "":
		return b != nil && s.time < b.Ends
	case rule.Reason != "":
		return s.reason == rule.Reason
	default:
		return !slices.Contains([]refusal.Code{refusal.Blocked, refusal.Revoked, refusal.ApprovalPending}, s.reason)
	}
}

func (d *detector) countDenials(s sighting) {
	for _, rule := range d.rules {
		if rule.When != config.Denials || s.denials == 0 {
			continue
		}
		key := rule.Key + "/" + string(s.task)
		b := d.progress.Bursts[key]
		if !counts(rule, s, b) {
			continue
		}
		if b == nil || s.time >= b.Ends {
			b = &burst{}
			d.progress.Bursts[key] = b
		}
		b.Ends = s.time.Add(rule.Within)
		if b.Fired {
			continue
		}
		recent, _ := slices.BinarySearch(b.Times, int64(s.time.Add(-rule.Within))+1)
		b.Times = append(b.Times[recent:], slices.Repeat([]int64{int64(s.time)}, int(min(s.denials, uint64(rule.Count))))...)
		if len(b.Times) >= rule.Count {
			b.Times = nil
			b.Fired = true
			d.findings = append(d.findings, &finding{rule: rule, sighting: s})
		}
	}
}

func (d *detector) checkHost(ctx context.Context, s sighting) error {
	watched := slices.ContainsFunc(d.rules, func(rule *config.Alert) bool { return rule.When == config.NewHost })
	if !watched || s.target == "" || d.known[s.target] || d.hosts[s.target] {
		return nil
	}
	own := d.newHosts[s.task]
	if own == nil {
		own = &taskHosts{}
		d.newHosts[s.task] = own
	}
	if own.count == hostsPerStep {
		// A task that tries host after host must crowd out neither the others' alerts nor the ledger.
		d.hosts[strings.Clone(s.target)] = true
		for _, last := range own.last {
			last.more++
		}
		return nil
	}
	before, err := d.Query.Reached(ctx, "", s.target, s.time)
	if err != nil || before && !d.settled(ctx, s) {
		return err
	}
	d.hosts[strings.Clone(s.target)] = true
	if before {
		return nil
	}
	own.count++
	own.last = nil
	for _, rule := range d.rules {
		if rule.When == config.NewHost {
			own.last = append(own.last, &finding{rule: rule, sighting: s})
		}
	}
	d.findings = append(d.findings, own.last...)
	return nil
}

// settled reports whether a host's first action is too old to come later in the log than this one.
// Leaves are by task, so one task's later action can be read before another's first.
func (d *detector) settled(ctx context.Context, s sighting) bool {
	before, err := d.Query.Reached(ctx, "", s.target, s.time.Add(-disorder))
	return before && err == nil
}

// remember keeps the hosts of a step that has been committed.
func (d *detector) remember() {
	if len(d.known)+len(d.hosts) > mostKnown {
		clear(d.known)
	}
	maps.Copy(d.known, d.hosts)
}
