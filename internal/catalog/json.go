package catalog

import (
	"iter"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// maxDepth bounds the nesting of a body that is read.
const maxDepth = 64

// members are those of a JSON object.
type members = iter.Seq2[string, jsonwalk.Value]

// inJSON finds a field in a JSON body, which has these members if it is an object.
func (s *selector) inJSON(v jsonwalk.Value, top members) (f finding, refused *refusal.Error) {
	if v.IsObject() && len(s.steps) > 0 && s.steps[0] != each {
		refused = s.descend(&f, top, s.steps)
	} else {
		refused = s.walk(&f, v, s.steps)
	}
	if len(f.values) == 1 && f.values[0].Absent {
		f.values = nil
	}
	return f, refused
}

// walk gives at least one value for v, so that an item which lacks the field is
// not hidden by one that has it.
func (s *selector) walk(f *finding, v jsonwalk.Value, steps []string) *refusal.Error {
	listed := len(steps) > 0 && steps[0] == each
	switch {
	case v.IsNone():
	case v.IsList() && (listed || len(steps) == 0):
		if listed {
			steps = steps[1:]
		}
		before := len(f.values)
		for item := range v.Items() {
			if refused := s.walk(f, item, steps); refused != nil {
				return refused
			}
		}
		if len(f.values) > before {
			return nil
		}
	case listed:
		// Many APIs take one item in place of a list of one.
		return s.walk(f, v, steps[1:])
	case v.IsObject() && len(steps) > 0:
		return s.descend(f, v.Members(), steps)
	case v.IsObject() || len(steps) > 0:
		f.misshapen = true
	case v.IsString():
		text, ok := v.Text()
		if !ok {
			return notText(s)
		}
		return f.add(s, permission.Value{Text: text})
	default:
		return f.add(s, permission.Value{Text: string(v)})
	}
	return f.add(s, permission.Value{Absent: true})
}

// descend takes the first step, which is a key, into an object.
func (s *selector) descend(f *finding, object members, steps []string) *refusal.Error {
	var next jsonwalk.Value
	loose := looseKey(steps[0])
	for key, value := range object {
		if key == steps[0] && next == nil {
			next = value
		} else if looseKey(key) == loose {
			return respelled(s)
		}
	}
	return s.walk(f, next, steps[1:])
}
