package task

import "hash/maphash"

// An index finds packed steps and grants by a hash of their key, which is far smaller than the key.
// A caller must check what it finds. If two keys collide, the later is not found.
type index map[uint64]Ref

var indexSeed = maphash.MakeSeed()

// add does nothing until the index is built.
func (x index) add(key any, ref Ref) {
	if x == nil {
		return
	}
	if hash := maphash.Comparable(indexSeed, key); x[hash] == 0 {
		x[hash] = ref
	}
}

// BuildIndexes makes what decisions need, and most questions do not. The first use of an
// index builds it too, so this must be called before a state is shared among goroutines.
func (s *State) BuildIndexes() {
	s.Tallies.derive()
	if s.index != nil {
		return
	}
	s.index = make(index, len(s.Packed))
	for _, p := range s.Packed {
		if p.Ref != p.Grant {
			s.index.add(s.stepOf(p).key(), p.Ref)
		} else if p.Data != "" {
			s.index.add(s.grantOf(p).Token, p.Ref)
		}
	}
}

func (s *State) find(key any) Ref {
	s.BuildIndexes()
	return s.index[maphash.Comparable(indexSeed, key)]
}

type stepName struct {
	parent Ref
	name   string
}

type callKey struct {
	modelAction Ref
	id          string
}

// key returns what a declared step is found by.
func (s *Step) key() any {
	if s.ModelAction != 0 {
		return callKey{s.ModelAction, s.CallID}
	}
	return stepName{s.Parent, s.Name}
}

func (s *State) findStep(key any) Ref {
	if step := s.Step(s.find(key)); step != nil && step.key() == key {
		return step.Ref
	}
	return 0
}

// StepNamed returns the first step that was declared with name under parent, or 0.
func (s *State) StepNamed(parent Ref, name string) Ref { return s.findStep(stepName{parent, name}) }

// StepOfCall returns the step that stands for a tool call, or 0.
func (s *State) StepOfCall(call ToolCall) Ref {
	return s.findStep(callKey{call.ModelAction, call.CallID})
}

// GrantOf returns the grant that a token was issued for, however that stands now, or nil.
func (s *State) GrantOf(token Hash) *Grant {
	if ref := s.Tokens[token]; ref != 0 {
		return s.Grant(ref)
	}
	if g := s.Grant(s.find(token)); g != nil && g.Token == token {
		return g
	}
	return nil
}
