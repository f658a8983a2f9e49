package task

import (
	"maps"
	"slices"
)

// Excerpt copies as much of s as it takes to show some steps, with the steps and grants that lead
// to them. A reader can show that at leisure, while s goes on changing.
func (s *State) Excerpt(steps ...Ref) *State {
	part := &State{Outline: s.Outline, Suspended: s.Suspended, Sets: s.Sets, Unpacked: map[Ref]*Grant{}}
	wanted := map[Ref]bool{Root: true}
	for _, ref := range steps {
		for step := s.Step(ref); step != nil && !wanted[step.Ref]; step = s.Step(step.Parent) {
			wanted[step.Ref] = true
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(wanted)) {
		part.Packed = append(part.Packed, *s.packedStep(ref))
		if g := s.Unpacked[ref]; g != nil {
			part.Unpacked[ref] = g.detached()
			part.resolve(part.Unpacked[ref])
		}
	}
	return part
}

// detached returns a copy of g that shares nothing which can change.
func (g *Grant) detached() *Grant {
	own := *g
	own.children = nil
	own.hosted = nil
	own.approvals = nil
	own.Meters = nil
	for _, m := range g.Meters {
		own.Meters = append(own.Meters, &Meter{Budget: m.Budget, Used: m.Used})
	}
	return &own
}
