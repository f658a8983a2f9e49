package collapse

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task/permission"
)

var seed = maphash.MakeSeed()

func hash[T comparable](v T) uint64 { return maphash.Comparable(seed, v) }

// hashSet extends a hash by a set of others. Their order and repeats do not count.
func hashSet(sum uint64, set []uint64) uint64 {
	slices.Sort(set)
	for _, member := range slices.Compact(set) {
		sum = hash([2]uint64{sum, member})
	}
	return sum
}

// Unnumbered makes worker-1 like worker-20.
func Unnumbered(name string) string {
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, name)
}

// A deed is what like actions have in common.
type deed struct {
	target, scope, decision, reason, credential, effect, basis string
}

func deedOf(t zanjir.Target) deed {
	return deed{t.Target, t.Scope, t.Decision, t.Reason, t.Credential, t.Effect, t.Basis}
}

// Routine reports whether actions are allowed reads, with no credential, that are known to be their step's.
func Routine(t zanjir.Target) bool {
	return t.Decision == "allow" && t.Effect != "write" && t.Credential == "" && t.Basis != "unplaced"
}

// A measurer gives branches their shape, likeness and interest.
type measurer struct {
	focus Focus
	// outlines saves parsing a permission again for each sibling that holds it.
	outlines map[string]uint64
}

func (m *measurer) measure(b *Branch) {
	var routine, notable []uint64
	for _, t := range b.Targets {
		b.Interest |= interestOf(t)
		if Routine(t) {
			routine = append(routine, hash(deedOf(t)))
		} else {
			notable = append(notable, hash(deedOf(t)))
		}
	}
	for _, r := range b.Refused {
		b.Interest |= HasDenial
		notable = append(notable, hash([2]string{Unnumbered(r.Actor), r.Reason}))
	}
	if b.Step.ID == m.focus.Chosen {
		b.Interest |= HasChosen
	}
	if m.focus.Matched[b.Step.ID] {
		b.Interest |= HasMatch
	}
	own := struct {
		name, tool string
		interest   Interest
		grant      uint64
	}{name: Unnumbered(b.Step.Name), tool: b.Step.Tool, interest: b.Interest}
	if b.Grant != nil {
		own.grant = m.grantShape(b.Grant)
		b.Interest |= grantInterest(b.Grant)
	}
	for _, child := range b.Children {
		m.measure(child)
		b.Interest |= child.Interest
		notable = append(notable, child.shape)
	}
	b.likeness = hashSet(hash(own), notable)
	b.shape = hashSet(b.likeness, routine)
	if b.Step.Tool == "" {
		b.likeness = b.shape
	}
}

func interestOf(t zanjir.Target) (interest Interest) {
	if t.Decision != "allow" {
		return HasDenial
	}
	if t.Effect == "write" {
		interest |= HasWrite
	}
	if t.Credential != "" {
		interest |= HasCredential
	}
	return interest
}

func grantInterest(g *zanjir.Grant) (interest Interest) {
	if g.FullAuthority != "" {
		interest |= HasFullAuthority
	}
	if g.Unlisted > 0 {
		interest |= HasDenial
	}
	if g.State == "revoked" && g.End != nil && g.End.Subject == g.ID {
		interest |= HasRevocation
	}
	return interest
}

func (m *measurer) grantShape(g *zanjir.Grant) uint64 {
	shape := struct {
		state, fullAuthority, agentType       string
		revokedBy, revokedFor                 string
		allow, ask                            uint64
		confined, unconfined, bound, unlisted bool
	}{
		state: g.State, fullAuthority: g.FullAuthority, agentType: g.AgentType,
		allow: m.outline(g.Allow), ask: m.outline(g.Ask),
		confined: g.Confined, unconfined: g.Unconfined, bound: g.DPoPKey != "", unlisted: g.Unlisted > 0,
	}
	if g.State == "revoked" && g.End != nil {
		shape.revokedBy = g.End.By
		shape.revokedFor = g.End.Reason
	}
	return hash(shape)
}

// outline is the same for lists of permissions that differ only in their patterns' values.
func (m *measurer) outline(permissions []string) (sum uint64) {
	for _, text := range permissions {
		if _, known := m.outlines[text]; !known {
			m.outlines[text] = outlineOf(text)
		}
		sum += m.outlines[text]
	}
	return sum
}

func outlineOf(text string) uint64 {
	p, err := permission.Parse(text)
	if err != nil {
		return hash(text)
	}
	type limit struct {
		field string
		op    permission.Op
	}
	var limits []uint64
	for _, pattern := range p.Patterns {
		limits = append(limits, hash(limit{pattern.Field, pattern.Op}))
	}
	return hashSet(hash(p.Scope), limits)
}
