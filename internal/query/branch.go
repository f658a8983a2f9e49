package query

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A branch is a step with all that is below it, measured for folding.
type branch struct {
	*task.Step
	parent   *branch
	children []*branch
	// Branches have one shape if their grants hold the same kinds of permission,
	// are in one state, and did the same kinds of thing, all the way down. So the
	// one worker in a thousand that did something else is never folded away.
	shape  uint64
	traits []uint64
	// interest says what is on the branch, for when there is no room to draw all.
	interest interest
	// node is where the branch is drawn or counted, if anywhere.
	node *Node
}

// An interest is a set of flags, of which a higher one outranks all below it.
type interest uint8

const (
	hasDenial interest = 1 << iota
	hasRevocation
	hasFullAuthority
	hasTarget
	hasChosen
)

var shapeSeed = maphash.MakeSeed()

// unnumbered makes worker-1 like worker-20.
func unnumbered(name string) string {
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, name)
}

// outline is the same for lists that differ only in their patterns' values.
func outline(set permission.Set) (sum uint64) {
	type part struct {
		scope, field string
		op           permission.Op
	}
	for _, p := range set {
		one := maphash.String(shapeSeed, p.Scope)
		for _, pattern := range p.Patterns {
			one += maphash.Comparable(shapeSeed, part{p.Scope, pattern.Field, pattern.Op})
		}
		sum += maphash.Comparable(shapeSeed, one)
	}
	return sum
}

// branches returns a branch for each step, by its Ref.
func (v *View) branches(chosen task.Ref, target string) map[task.Ref]*branch {
	all := make([]branch, len(v.Steps))
	byRef := make(map[task.Ref]*branch, len(v.Steps))
	for i, step := range v.Steps {
		b := &all[i]
		b.Step, b.parent, byRef[step.Ref] = step, byRef[step.Parent], b
		if b.parent != nil {
			b.parent.children = append(b.parent.children, b)
		}
	}
	for _, t := range v.Tallies.Rows {
		b := byRef[t.Like.Step]
		like := t.Like
		like.Step = 0
		like.Actor = unnumbered(like.Actor)
		like.Detail = ""
		b.traits = append(b.traits, maphash.Comparable(shapeSeed, like))
		if !like.Allowed() {
			b.interest |= hasDenial
		}
		if target != "" && like.Target == target {
			b.interest |= hasTarget
		}
	}
	outlines := make([]uint64, len(v.Sets))
	for i, set := range v.Sets {
		outlines[i] = outline(set)
	}
	for i := len(all) - 1; i >= 0; i-- {
		b := &all[i]
		own := struct {
			name, full, revokedFor string
			status                 task.Status
			allow, ask             uint64
			chosen                 bool
		}{name: unnumbered(b.Name), chosen: b.Ref == chosen}
		if own.chosen {
			b.interest |= hasChosen
		}
		if g := v.Grant(b.Ref); g != nil {
			own.status = g.Status(v.Now)
			own.allow = outlines[g.AllowSet]
			own.ask = outlines[g.AskSet]
			own.full = g.FullAuthority
			if own.full != "" {
				b.interest |= hasFullAuthority
			}
			if own.status == task.StatusRevoked && g.End.Grant == g.Ref {
				own.revokedFor = g.End.Reason
				b.interest = b.interest | hasRevocation
			}
		}
		b.shape = maphash.Comparable(shapeSeed, own)
		slices.Sort(b.traits)
		for _, trait := range slices.Compact(b.traits) {
			b.shape = maphash.Comparable(shapeSeed, [2]uint64{b.shape, trait})
		}
		if b.parent != nil {
			b.parent.traits = append(b.parent.traits, b.shape)
			b.parent.interest = b.parent.interest | b.interest
		}
	}
	return byRef
}

// groups gathers like branches, in the order of their first. Fewer than least stay apart.
func groups(branches []*branch, least int) [][]*branch {
	byShape := map[uint64][]*branch{}
	for _, b := range branches {
		byShape[b.shape] = append(byShape[b.shape], b)
	}
	var out [][]*branch
	for _, b := range branches {
		if like := byShape[b.shape]; len(like) < least {
			out = append(out, []*branch{b})
		} else if like[0] == b {
			out = append(out, like)
		}
	}
	return out
}
