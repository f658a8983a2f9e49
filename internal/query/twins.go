package query

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/zanjir/zanjir"

	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/task"
)

// A graph of a large task would not fit in memory if each branch were built only to be collapsed.
// So its twins are pooled first. Those are siblings that differ, all the way down, only in their ids,
// times and counts and in the numbers in their names. One then stands for the rest, with all their tallies.

const (
	// poolAbove is how many steps a task has before its twins are pooled.
	poolAbove = 10_000
	// keptApart is how many twins keep a branch each.
	keptApart = 250
)

// A pool is what one step stands for beside itself.
type pool struct {
	twins, unlisted uint64
	usage           task.Usage
}

var twinSeed = maphash.MakeSeed()

// A likeness is what twins have in common, but for their tallies and their children.
type likeness struct {
	name, tool      string
	chosen, matched bool
	below           uint64

	grant                                    bool
	allow, ask                               int
	status                                   task.Status
	endedBy, endedFor                        string
	fullAuthority, agentID, agentType        string
	confined, unconfined, bound, anyUnlisted bool
	endedItself                              bool
}

// perStep holds a value for each step of a task. A map of as many steps is slower and larger.
type perStep[T any] struct {
	state  *task.State
	values []T
}

func newPerStep[T any](s *task.State) perStep[T] { return perStep[T]{s, make([]T, len(s.Packed))} }

// of returns the value of a step. That of a step which does not exist, as above the root, is not kept.
func (p perStep[T]) of(step task.Ref) *T {
	if i, found := p.state.Place(step); found {
		return &p.values[i]
	}
	return new(T)
}

// likenesses returns a hash for each wanted step, which is equal for twins.
func (p *part) likenesses(focus collapse.Focus) perStep[uint64] {
	hashes := newPerStep[uint64](p.State)
	for _, t := range p.tallies {
		*hashes.of(t.Step) += maphash.Comparable(twinSeed, *t.Like)
	}
	// Children come later than their parents, so each is added in before its parent is hashed.
	for i, packed := range slices.Backward(p.Packed) {
		if !p.wanted(packed.Ref) {
			continue
		}
		step := p.StepAt(i)
		id := p.ID.Name(task.StepPrefix, step.Ref)
		l := likeness{
			name: collapse.Unnumbered(step.Name), tool: step.Tool, below: hashes.values[i],
			chosen: id == focus.Chosen, matched: focus.Matched[id],
		}
		if step.Ref == step.Grant {
			l.addGrant(p.Grant(step.Ref), p.Now)
		}
		hashes.values[i] = maphash.Comparable(twinSeed, l)
		*hashes.of(step.Parent) += hashes.values[i]
	}
	return hashes
}

func (l *likeness) addGrant(g *task.Grant, now task.Time) {
	l.grant = true
	l.allow = g.AllowSet
	l.ask = g.AskSet
	l.status = g.Status(now)
	l.fullAuthority = g.FullAuthority
	l.agentID = g.AgentID
	l.agentType = g.AgentType
	l.confined = g.Confined
	l.unconfined = g.Unconfined
	l.bound = g.Key != ""
	l.anyUnlisted = g.Unlisted > 0
	if l.status == task.StatusRevoked {
		end := g.Ended(now)
		l.endedBy = end.By
		l.endedFor = end.Reason
		l.endedItself = end.Grant == g.Ref
	}
}

// poolTwins leaves out of a large task's part the steps that a twin stands for. It leaves in the given step.
func (p *part) poolTwins(focus collapse.Focus, kept task.Ref) {
	if len(p.Packed) <= poolAbove {
		return
	}
	type family struct {
		parent   task.Ref
		likeness uint64
	}
	hashes := p.likenesses(focus)
	apart := map[task.Ref]bool{}
	p.markPath(apart, kept)
	seen := map[family]int{}
	pooledIn := map[family]task.Ref{}
	standIn := newPerStep[task.Ref](p.State)
	p.pools = map[task.Ref]*pool{}
	for i := range p.Packed {
		step := p.StepAt(i)
		if !p.wanted(step.Ref) || apart[step.Ref] {
			continue
		}
		f := family{cmp.Or(*standIn.of(step.Parent), step.Parent), hashes.values[i]}
		switch twin := pooledIn[f]; {
		case twin != 0:
			standIn.values[i] = twin
			p.pools[twin].add(p.Grant(step.Ref))
		case seen[f] < keptApart && p.pools[f.parent] == nil:
			seen[f]++
		default:
			pooledIn[f] = step.Ref
			p.pools[step.Ref] = &pool{}
		}
	}
	wanted := p.wanted
	p.wanted = func(step task.Ref) bool { return *standIn.of(step) == 0 && wanted(step) }
	p.tallies = moved(p.tallies, standIn)
}

// add is given nil for a step that opens no grant.
func (p *pool) add(g *task.Grant) {
	p.twins++
	if g != nil {
		p.unlisted += g.Unlisted
		p.usage.Add(g.Usage)
	}
}

// moved returns the tallies, with those of each pooled step added to its twin's.
func moved(tallies []task.Tally, standIn perStep[task.Ref]) (all []task.Tally) {
	type row struct {
		step task.Ref
		like *task.Like
	}
	places := map[row]int{}
	for _, t := range tallies {
		t.Step = cmp.Or(*standIn.of(t.Step), t.Step)
		place, known := places[row{t.Step, t.Like}]
		if !known {
			places[row{t.Step, t.Like}] = len(all)
			all = append(all, t)
			continue
		}
		all[place].Count += t.Count
		all[place].First = min(all[place].First, t.First)
		all[place].Last = max(all[place].Last, t.Last)
	}
	return all
}

func (p *part) showStep(s *task.Step) zanjir.Step {
	step := p.ShowStep(s)
	if pool := p.pools[s.Ref]; pool != nil {
		step.Twins = pool.twins
	}
	return step
}

func (p *part) showGrant(g *task.Grant) zanjir.Grant {
	grant := p.ShowGrant(g)
	if pool := p.pools[g.Ref]; pool != nil {
		usage := g.Usage
		usage.Add(pool.usage)
		grant.Usage = zanjir.Usage(usage)
		grant.Unlisted += pool.unlisted
	}
	return grant
}
