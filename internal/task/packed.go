package task

import (
	"cmp"
	"iter"
	"slices"
)

// A task may take a million steps, and make any number of calls to tool proxies. So a state keeps its
// steps, and the grants that have finished, as a few bytes each, and unpacks one when it is asked for.

// A PackedStep is one step. A grant's opening step holds the whole grant once that has
// finished, and nothing until then.
type PackedStep struct {
	Ref, Grant Ref
	Data       string
}

// packable is what lists its fields for a codec.
type packable interface{ packedFields(*codec) }

func pack(p packable) string {
	c := codec{out: make([]byte, 0, 192)}
	p.packedFields(&c)
	return string(c.out)
}

func (s *Step) packedFields(c *codec) {
	c.number(1, &s.Parent)
	c.text(2, &s.Name)
	c.time(3, &s.Time)
	c.text(4, &s.Tool)
	c.text(5, &s.CallID)
	c.number(6, &s.ModelAction)
}

func (g *Grant) packedFields(c *codec) {
	c.number(1, &g.Parent)
	c.number(2, &g.ParentStep)
	c.number(3, &g.ForAction)
	c.integer(4, &g.Depth)
	c.text(5, &g.Actor)
	c.text(6, &g.FullAuthority)
	c.integer(7, &g.AllowSet)
	c.integer(8, &g.AskSet)
	c.time(9, &g.Issued)
	c.time(10, &g.Expires)
	c.hash(11, &g.Token)
	c.flag(12, &g.Confined)
	c.flag(13, &g.Unconfined)
	c.text(14, &g.Key)
	c.texts(15, &g.Subagents)
	c.hash(16, &g.Launcher)
	c.text(17, &g.AgentType)
	c.number(18, &g.Host)
	c.text(19, &g.Agent)
	c.number(20, &g.Usage.InputTokens)
	c.number(21, &g.Usage.OutputTokens)
	c.flag(22, &g.Usage.Partial)
	c.number(23, &g.LastTurn)
	c.number(24, &g.Reader)
	c.flag(25, &g.ReaderChanged)
	c.flag(26, &g.Stalled)
	c.integer(27, &g.Refusals)
	c.time(28, &g.RefusalsSince)
	c.number(29, &g.Unlisted)
	c.integer(30, &g.Proofs)
	c.time(31, &g.ProofsSince)
	c.end(32, &g.End)
	c.end(40, &g.Overdue)
	c.texts(48, &g.Params)
}

func (c *codec) integer(number byte, i *int) {
	n := uint64(*i)
	c.number(number, &n)
	if c.reading {
		*i = int(n)
	}
}

// end takes the seven numbers from the given one on.
func (c *codec) end(number byte, end **End) {
	if !c.has(number, *end != nil) {
		return
	}
	if c.reading {
		*end = &End{}
	}
	e := *end
	c.number(number+1, &e.Grant)
	c.text(number+2, &e.By)
	c.text(number+3, &e.Reason)
	c.number(number+4, &e.Entry)
	c.time(number+5, &e.Time)
	c.text(number+6, (*string)(&e.Status))
}

// Place returns where in Packed a step is, if it exists.
func (s *State) Place(ref Ref) (int, bool) {
	return slices.BinarySearchFunc(s.Packed, ref, func(p PackedStep, ref Ref) int { return cmp.Compare(p.Ref, ref) })
}

// packedStep returns a step as it is kept, or nil.
func (s *State) packedStep(ref Ref) *PackedStep {
	i, found := s.Place(ref)
	if !found {
		return nil
	}
	return &s.Packed[i]
}

// Grant returns a grant, or nil. One that has finished may be a copy, so compare grants by Ref.
func (s *State) Grant(ref Ref) *Grant {
	if g := s.Unpacked[ref]; g != nil {
		return g
	}
	if p := s.packedStep(ref); p != nil && p.Grant == ref {
		return s.grantOf(*p)
	}
	return nil
}

func (s *State) grantOf(p PackedStep) *Grant {
	if p.Data == "" {
		return s.Unpacked[p.Ref]
	}
	g := &Grant{Ref: p.Ref}
	g.packedFields(&codec{reading: true, in: p.Data})
	s.resolve(g)
	return g
}

// Owner returns the grant that a step belongs to, or 0.
func (s *State) Owner(step Ref) Ref {
	if p := s.packedStep(step); p != nil {
		return p.Grant
	}
	return 0
}

// Step returns a copy of a step, or nil.
func (s *State) Step(ref Ref) *Step {
	if p := s.packedStep(ref); p != nil {
		return s.stepOf(*p)
	}
	return nil
}

// StepAt returns a copy of the step at a Place.
func (s *State) StepAt(place int) *Step { return s.stepOf(s.Packed[place]) }

func (s *State) stepOf(p PackedStep) *Step {
	step := &Step{Ref: p.Ref, Grant: p.Grant}
	if p.Ref != p.Grant {
		step.packedFields(&codec{reading: true, in: p.Data})
		return step
	}
	g := s.grantOf(p)
	step.Parent = g.ParentStep
	step.Name = g.Actor
	step.Time = g.Issued
	return step
}

// Grants yields every grant in order of Ref, so parents come first.
func (s *State) Grants() iter.Seq[*Grant] {
	return func(yield func(*Grant) bool) {
		for _, p := range s.Packed {
			if p.Ref == p.Grant && !yield(s.grantOf(p)) {
				return
			}
		}
	}
}

// Steps yields every step in order of Ref, so parents come first.
func (s *State) Steps() iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for _, p := range s.Packed {
			if !yield(s.stepOf(p)) {
				return
			}
		}
	}
}

// These bound the work of unpacking a grant, whose ancestors are unpacked with it.
const (
	deepestPacked = 32
	largestPacked = 4 << 10
)

// retire packs a grant that has ended, unless decisions still read it: for a budget, or a sub-agent at or below it.
func (s *State) retire(g *Grant) {
	if g.parent == nil || len(g.children) > 0 || len(g.Meters) > 0 || g.AgentID != "" || g.Depth > deepestPacked {
		return
	}
	data := pack(g)
	if len(data) > largestPacked {
		return
	}
	s.packedStep(g.Ref).Data = data
	delete(s.Unpacked, g.Ref)
	g.parent.dropChild(g.Ref)
	delete(s.Tokens, g.Token)
	s.index.add(g.Token, g.Ref)
}

// dropChild leaves the earlier children in their places, so that a loop from the last one back may call it.
func (g *Grant) dropChild(ref Ref) {
	i, found := slices.BinarySearchFunc(g.children, ref, func(child *Grant, ref Ref) int {
		return cmp.Compare(child.Ref, ref)
	})
	if found {
		g.children = slices.Delete(g.children, i, i+1)
	}
}

// keep makes a change to a grant last, if the grant is a copy of a packed one.
func (s *State) keep(g *Grant) {
	if s.Unpacked[g.Ref] == nil {
		s.packedStep(g.Ref).Data = pack(g)
	}
}
