package evidence

import (
	"strings"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const (
	// maxKept bounds the estimated size of the state. A task at the gateway's
	// default limits on grants and steps stays under it.
	maxKept = 512 << 20
	// Work is counted in bytes compared. A bundle has baseWork, and earns more with its length.
	baseWork, workPerByte = 1 << 31, 1 << 11
	// unpackedGrant is what a grant takes beyond its entries until it is packed, and perText what a list's item does.
	unpackedGrant, perText = 600, 16
)

// effort estimates from above what the laws will cost, before they run. A short
// line can set a thousand values against a thousand permissions, and the
// replay is under way before anyone knows that the line was signed.
type effort struct {
	kept, work int64
	// earned is the most work that the bundle may take, by its length so far.
	earned int64
	// tallies, likes, sets and windows say how far these have been charged for.
	tallies, likes, sets int
	// packed is how many grants have been packed, and so cost less.
	packed int
	// proofs is the most that have been remembered at once.
	proofs  int
	windows map[*task.Meter]int
	// weights has one for each grant, and for each approval that was answered.
	weights map[task.Ref]weight
	// below counts each grant's descendants.
	below map[task.Ref]int64
}

func newEffort() *effort {
	return &effort{windows: map[*task.Meter]int{}, weights: map[task.Ref]weight{}, below: map[task.Ref]int64{}}
}

// A weight is the size of a grant's two lists.
type weight struct{ patterns, bytes int64 }

func weigh(lists ...[]string) (w weight) {
	for _, list := range lists {
		for _, text := range list {
			w.patterns += 1 + int64(strings.Count(text, "="))
			w.bytes += perText + int64(len(text))
		}
	}
	return w
}

// against is the work of covering each list by the other.
func (w weight) against(v weight) int64 { return w.patterns*v.bytes + v.patterns*w.bytes }

func (f *effort) charge(s *task.State, link link, read int64) error {
	f.earned = baseWork + workPerByte*read
	if link.entry != nil {
		f.add(s, link.entry, int64(len(link.raw)))
	}
	if f.kept > maxKept {
		return reject(tooLarge, link.seq, "the grants and steps through entry %d pass the limit of %d MiB in memory",
			link.seq, maxKept>>20)
	} else if f.work > f.earned {
		return reject(tooLarge, link.seq, "entry %d passes the limit on comparisons for a bundle of this length", link.seq)
	}
	return nil
}

func (f *effort) add(s *task.State, e *task.Entry, size int64) {
	f.kept += 160 * int64(len(s.Tallies.Rows)-f.tallies)
	f.tallies = len(s.Tallies.Rows)
	for ; f.likes < len(s.Tallies.Likes); f.likes++ {
		like := s.Tallies.Likes[f.likes]
		f.kept += 512 + int64(len(like.Reason)+len(like.Target)+len(like.Scope)+len(like.Credential))
		f.kept += int64(len(like.Actor) + len(like.Detail) + len(like.Basis) + len(like.Program))
	}
	for ; f.sets < len(s.Sets); f.sets++ {
		w := weigh(s.Sets[f.sets].Strings())
		f.kept += 96*w.patterns + 3*w.bytes
	}
	for ; f.packed < s.Issued-len(s.Unpacked); f.packed++ {
		f.kept -= unpackedGrant
	}
	switch b := e.Body.(type) {
	case *task.Outcome, *task.SpawnRefused, *task.Unlisted, *task.Session:
		return
	case *task.Action:
		if b.Allowed() {
			f.match(s, b.Grant, b.Fields, b.Approval)
			for _, other := range b.Among {
				if f.work <= f.earned {
					f.match(s, other, b.Fields, b.Approval)
				}
			}
		}
		return
	case *task.ClockRead:
		if b.Reading < s.Clock() {
			// Setting the clock back visits every grant, proof and action that a rate remembers.
			f.work += int64(256*s.Issued+len(s.Proofs.Spent)) + int64(s.Allowed)
		}
		return
	case *task.Proved:
		// One of the usual size takes the place of one that has been forgotten.
		if len(s.Proofs.Spent) < f.proofs && size <= 64 {
			return
		}
		f.proofs = max(f.proofs, len(s.Proofs.Spent)+1)
	case *task.Opened:
		ceiling := weigh(b.Ceiling, b.Labels, b.Claims)
		f.kept += 64 * ceiling.patterns
		f.issue(e.Seq, &b.Terms, ceiling)
	case *task.Granted:
		f.issue(e.Seq, &b.Terms, f.weights[b.Parent])
		// Its lists are charged for among the sets, once for all that share them.
		size -= f.weights[e.Seq].bytes - perText*int64(len(b.Allow)+len(b.Ask))
		for g := s.Grant(b.Parent); g != nil; g = s.Grant(g.Parent) {
			f.below[g.Ref]++
			f.work += 256
		}
	case *task.Revoked:
		// It visits the sub-agents that have ended too.
		f.work += 32 * f.below[b.Grant]
	case *task.Asked:
		f.match(s, b.Grant, b.Fields, 0)
		f.work += 8 * int64(len(s.Approvals))
		for _, field := range b.Fields {
			f.kept += 96 * int64(1+len(field.Values))
		}
	case *task.Answered:
		f.answer(s, b)
	case *task.Suspended, *task.Resumed:
		f.work += 8 * int64(len(s.Unpacked))
	}
	f.kept += 200 + 3*size
}

func (f *effort) issue(ref task.Ref, t *task.Terms, above weight) {
	w := weigh(t.Allow, t.Ask)
	f.weights[ref] = w
	f.kept += unpackedGrant + 192*int64(len(t.Budget))
	f.work += w.against(above) + w.against(weigh(t.Ask))
}

func (f *effort) match(s *task.State, grant task.Ref, fields permission.Fields, approval task.Ref) {
	// Each pattern looks through the fields' names, and then reads one value.
	each := int64(16)
	for _, field := range fields {
		longest := 0
		for _, v := range field.Values {
			longest = max(longest, len(v.Text))
		}
		each += int64(8 + len(field.Name) + longest)
	}
	combinations := int64(min(fields.Combinations(), permission.MaxCombinations))
	f.work += combinations * (f.weights[grant].patterns + f.weights[approval].patterns) * each
	for g := s.Grant(grant); g != nil; g = s.Grant(g.Parent) {
		f.work += 256
		for _, m := range g.Meters {
			f.work += int64(16 + len(m.Budget.Scope))
			// A rate keeps the time of each action in its window.
			if len(m.Recent) > f.windows[m] {
				f.kept += 32
				f.windows[m] = len(m.Recent)
			}
		}
	}
}

func (f *effort) answer(s *task.State, answer *task.Answered) {
	a := s.Approval(answer.Approval)
	if a == nil {
		return
	}
	standing := weigh(answer.ForGrant)
	f.weights[a.Ref] = standing
	f.kept += 64 * standing.patterns
	_, by, _ := task.Parse(task.GrantPrefix, answer.By)
	for _, grant := range []task.Ref{a.Asked.Grant, by} {
		f.match(s, grant, a.Asked.Fields, a.Ref)
		f.work += standing.against(f.weights[grant])
	}
}
