// Package collapse is the one rule by which the command line and the console
// show like branches of a trace as one.
//
// Branches are alike if, all the way down, their names differ only in numbers,
// their grants hold the same kinds of permission and are in the same state, and
// they did the same kinds of thing. So a write, a denial or another credential
// is never hidden among branches that lack it.
//
// Tool calls have one licence more, since a run makes hundreds: calls of one
// tool are alike whichever hosts they read without a credential.
package collapse

import (
	"cmp"
	"math"
	"slices"

	"github.com/zanjir/zanjir"
)

// A Branch is a step with all that is below it.
type Branch struct {
	Step zanjir.Step
	// Grant is set if the step opens one.
	Grant *zanjir.Grant
	// Targets and Refused are the step's own.
	Targets []zanjir.Target
	Refused []zanjir.RefusedSpawn

	Parent   *Branch
	Children []*Branch
	Interest Interest

	// shape is equal for branches that did the same kinds of thing. likeness is
	// what siblings are grouped by, and differs from shape only for a tool call.
	shape, likeness uint64
}

// An Interest says what is on a branch. It is a set of flags, each of which
// outranks all the lower ones when there is no room to show every branch.
type Interest uint8

// The flags of an Interest.
const (
	HasCredential Interest = 1 << iota
	HasDenial
	HasRevocation
	HasFullAuthority
	HasWrite
	HasMatch
	HasChosen
)

// A Focus names steps, by id, that the reader asked about.
type Focus struct {
	// Chosen is never collapsed into others.
	Chosen string
	// Matched are collapsed only with each other.
	Matched map[string]bool
}

// A Tree is the branches of a trace.
type Tree struct {
	// Roots holds the branches that have no parent in the trace, by task.
	Roots map[string][]*Branch
	// Steps holds every branch, by the id of its step.
	Steps map[string]*Branch
}

// New arranges a trace as a tree, with children in order of time.
func New(t *zanjir.Trace, focus Focus) *Tree {
	tree := &Tree{Roots: map[string][]*Branch{}, Steps: make(map[string]*Branch, len(t.Steps))}
	var all []*Branch
	add := func(step zanjir.Step) *Branch {
		if tree.Steps[step.ID] == nil {
			tree.Steps[step.ID] = &Branch{Step: step}
			all = append(all, tree.Steps[step.ID])
		}
		return tree.Steps[step.ID]
	}
	for _, step := range t.Steps {
		add(step)
	}
	for i, g := range t.Grants {
		opening := zanjir.Step{
			ID: g.StepID, TaskID: g.TaskID, GrantID: g.ID, Parent: g.ParentStep, Name: g.Actor, Time: g.IssuedAt,
		}
		add(opening).Grant = &t.Grants[i]
	}
	for _, target := range t.Targets {
		b := add(zanjir.Step{ID: target.StepID, TaskID: target.TaskID})
		b.Targets = append(b.Targets, target)
	}
	for _, refused := range t.Refused {
		b := add(zanjir.Step{ID: refused.StepID, TaskID: refused.TaskID})
		b.Refused = append(b.Refused, refused)
	}

	slices.SortStableFunc(all, func(a, b *Branch) int { return a.Step.Time.Compare(b.Step.Time) })
	for _, b := range all {
		b.Parent = tree.Steps[b.Step.Parent]
		if b.Parent != nil {
			b.Parent.Children = append(b.Parent.Children, b)
		} else {
			tree.Roots[b.Step.TaskID] = append(tree.Roots[b.Step.TaskID], b)
		}
	}
	m := measurer{focus: focus, outlines: map[string]uint64{}}
	for _, roots := range tree.Roots {
		for _, root := range roots {
			m.measure(root)
		}
	}
	return tree
}

// Like reports whether b may be collapsed with another branch.
func (b *Branch) Like(other *Branch) bool { return b.likeness == other.likeness }

// Many is the fewest like branches that are shown as one.
const Many = 4

// Groups gathers like branches, in the order of their first.
func Groups(branches []*Branch) []Group { return gather(branches, Many) }

// Apart gives each branch a group of its own.
func Apart(branches []*Branch) []Group { return gather(branches, math.MaxInt) }

func gather(branches []*Branch, fewest int) []Group {
	alike := map[uint64]Group{}
	for _, b := range branches {
		alike[b.likeness] = append(alike[b.likeness], b)
	}
	groupOf := map[*Branch]Group{}
	for _, like := range alike {
		if like.Count() < fewest {
			continue
		}
		for _, group := range like.splitByTerms() {
			if group.Count() < fewest {
				continue
			}
			for _, b := range group {
				groupOf[b] = group
			}
		}
	}
	var groups []Group
	for _, b := range branches {
		switch group := groupOf[b]; {
		case group == nil:
			groups = append(groups, Group{b})
		case group[0] == b:
			groups = append(groups, group)
		}
	}
	return groups
}

// ByInterest sorts groups so that those that matter most come first.
func ByInterest(groups []Group) {
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Interest(), a.Interest()) })
}
