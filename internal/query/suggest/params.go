package suggest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// While a profile is learned, a parameter is an exact pattern whose text is its name between
// two bytes that UTF-8 never holds. So no recorded value can pass for one.
const opens, closes = "\xfe", "\xff"

var (
	asBraces   = strings.NewReplacer(opens, "{", closes, "}")
	asTemplate = strings.NewReplacer(opens, "{", closes, "}", "{", `\{`)
)

func paramIn(p permission.Pattern) (name string, ok bool) {
	name, ok = strings.CutPrefix(p.Text, opens)
	return strings.TrimSuffix(name, closes), ok
}

func hasParam(p permission.Permission) bool {
	return slices.ContainsFunc(p.Patterns, func(p permission.Pattern) bool { return strings.HasPrefix(p.Text, opens) })
}

// A run is one task's parameters.
type run struct {
	vocabulary permission.Vocabulary
	params     permission.Params
	// names gives the parameters that have each value, in the form that a field's values have.
	names  map[scopedField]map[string][]string
	filled map[string]permission.Set
}

// namesOf returns the parameters that have a field's value.
func (r *run) namesOf(scope, field, value string) []string {
	key := scopedField{scope, field}
	if r.names[key] == nil {
		r.names[key] = map[string][]string{}
		for _, name := range sortedKeys(r.params) {
			for _, text := range r.params[name] {
				pattern := permission.Pattern{Field: field, Text: permission.Literal(scope, field, text)}
				if p, err := r.vocabulary.Normalize(scope, pattern); err == nil {
					r.names[key][p.Text] = append(r.names[key][p.Text], name)
				}
			}
		}
	}
	return r.names[key][value]
}

// fill returns what the gateway would make of p in this task. It reports false if that would be refused.
func (r *run) fill(p permission.Permission) (permission.Set, bool) {
	if !hasParam(p) {
		return permission.Set{p}, true
	}
	text := asTemplate.Replace(p.String())
	set, known := r.filled[text]
	if !known {
		if texts, err := r.params.Fill([]string{text}); err == nil {
			set, _ = permission.Expand(texts, r.vocabulary) // It is nil only after an error.
		}
		r.filled[text] = set
	}
	return set, set != nil
}

func (r *run) fillAll(set permission.Set) (all permission.Set) {
	for _, p := range set {
		filled, _ := r.fill(p)
		all = append(all, filled...)
	}
	return all
}

// A request is one combination of an action's values, in its task.
type request struct {
	values permission.Fields
	run    *run
}

// admittedBy reports whether p would admit the request, with the parameters of its task.
func (q request) admittedBy(p permission.Permission) bool {
	for _, f := range q.values {
		value := f.Values[0].Text
		i := slices.IndexFunc(p.Patterns, func(p permission.Pattern) bool { return p.Field == f.Name })
		if i < 0 {
			continue
		}
		if name, ok := paramIn(p.Patterns[i]); ok && slices.Contains(q.run.namesOf(p.Scope, f.Name, value), name) {
			p = limited(p, permission.Pattern{Field: f.Name, Text: value})
		}
	}
	return admits(p, p.Scope, q.values)
}

// limited returns p with a pattern in the place of the one that it has on that field, if any.
func limited(p permission.Permission, pattern permission.Pattern) permission.Permission {
	others := slices.DeleteFunc(slices.Clone(p.Patterns), func(p permission.Pattern) bool {
		return p.Field == pattern.Field
	})
	p.Patterns = append(others, pattern)
	slices.SortFunc(p.Patterns, func(a, b permission.Pattern) int { return strings.Compare(a.Field, b.Field) })
	return p
}

// sharedParams returns the names that every task has, and that no grant has given other values.
func (h *History) sharedParams() map[string]bool {
	shared := map[string]bool{}
	for name := range h.runs[0].params {
		shared[name] = true
	}
	for _, g := range h.grants {
		own := permission.ReadParams(g.Params)
		maps.DeleteFunc(shared, func(name string, _ bool) bool {
			values, inTask := g.run.params[name]
			other, overrides := own[name]
			return !inTask || overrides && !slices.Equal(values, other)
		})
	}
	return shared
}

// allParams returns the names that any task has, the shared ones first.
func (h *History) allParams() []string {
	names := sortedKeys(h.sharedParams())
	for _, r := range h.runs {
		for _, name := range sortedKeys(r.params) {
			if len(names) < permission.MaxParams && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// A binder puts parameters in the place of the values that one role used or held.
type binder struct {
	*History
	role   *role
	usable map[string]bool
	// explains counts the uses of a field whose value each parameter has.
	explains map[scopedField]map[string]int
}

func (h *History) binder(r *role, usable map[string]bool) binder {
	b := binder{h, r, usable, map[scopedField]map[string]int{}}
	for _, g := range r.grants {
		for _, u := range g.uses {
			for _, f := range u.values {
				key := scopedField{u.under.Scope, f.Name}
				for _, name := range g.run.namesOf(key.scope, key.field, f.Values[0].Text) {
					if b.explains[key] == nil {
						b.explains[key] = map[string]int{}
					}
					b.explains[key][name]++
				}
			}
		}
	}
	return b
}

// choose returns the parameter for a value: of those that have it, the one that explains
// most of the field's uses, or else has the field's name, or else has the fewest values.
func (b binder) choose(in *run, scope string, p permission.Pattern) (name string, ok bool) {
	names := slices.DeleteFunc(slices.Clone(in.namesOf(scope, p.Field, p.Text)), func(name string) bool {
		return !b.usable[name]
	})
	if p.Op != permission.Exact || len(names) == 0 {
		return "", false
	}
	explains := b.explains[scopedField{scope, p.Field}]
	size := func(name string) int {
		if name == p.Field {
			return 0
		}
		return len(in.params[name])
	}
	return slices.MinFunc(names, func(x, y string) int { return cmp.Or(explains[y]-explains[x], size(x)-size(y)) }), true
}

// bind puts parameters in p, and likewise in under, which is the held permission that covers it. A
// value stays if its parameter would give more than was held, or admit a request that was turned down.
func (b binder) bind(in *run, p, under permission.Permission, ask bool) (_, _ permission.Permission) {
	seen := p
	for _, pattern := range seen.Patterns {
		name, ok := b.choose(in, p.Scope, pattern)
		if !ok {
			continue
		}
		param := permission.Pattern{Field: pattern.Field, Text: opens + name + closes}
		wider := limited(p, param)
		gained := func(q request) bool { return q.admittedBy(wider) && !q.admittedBy(seen) }
		if b.role.held(limited(under, param), ask) && !b.turnedDown(p.Scope, ask, gained) {
			p = wider
			under = limited(under, param)
		}
	}
	return p, under
}

// bindUse is bind for a use's values.
func (b binder) bindUse(in *run, u use) use {
	p := permission.Permission{Scope: u.under.Scope}
	for _, f := range u.values {
		p.Patterns = append(p.Patterns, permission.Pattern{Field: f.Name, Text: f.Values[0].Text})
	}
	p, u.under = b.bind(in, p, u.under, u.ask)
	u.values = nil
	for _, pattern := range p.Patterns {
		u.values = append(u.values, permission.Text(pattern.Field, pattern.Text))
	}
	return u
}

// held reports whether the role's grants held all that p stands for in each of their tasks.
// With ask, they may have held it under ask.
func (r *role) held(p permission.Permission, ask bool) bool {
	held := r.heldAllow
	if ask {
		held = r.heldAll
	}
	if !hasParam(p) {
		return held.Covers(p)
	}
	key := heldKey{p.String(), ask}
	if _, known := r.heldCache[key]; !known {
		r.heldCache[key] = !slices.ContainsFunc(r.runs, func(in *run) bool {
			set, ok := in.fill(p)
			return !ok || !set.Within(held)
		})
	}
	return r.heldCache[key]
}

type heldKey struct {
	permission string
	ask        bool
}
