package task

import "hash/maphash"

// An index finds packed steps and grants by a hash of their key, which is far smaller than the key.
// A caller must check what it finds. If two keys collide, the later is not found.
type index map[uint64]Ref

var indexSeed = maphash.MakeSeed()

func (x index) add(key any, ref Ref) {
	if hash := maphash.Comparable(indexSeed, key); x[hash] == 0 {
		x[hash] = ref
	}
}

func (x index) find(key any) Ref { return x[maphash.Comparable(indexSeed, key)] }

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
	if step := s.Step(s.index.find(key)); step != nil && step.key() == key {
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
	if g := s.Grant(s.index.find(token)); g != nil && g.Token == token {
		return g
	}
	return nil
}
