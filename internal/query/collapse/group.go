package collapse

import (
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
)

// A Group is branches that are shown as one.
type Group []*Branch

// Count returns how many branches g stands for.
func (g Group) Count() int {
	n := len(g)
	for _, b := range g {
		n += int(b.Step.Twins)
	}
	return n
}

// Interest says what is on any of the branches.
func (g Group) Interest() (all Interest) {
	for _, b := range g {
		all |= b.Interest
	}
	return all
}

// Children groups the children of all the branches. Below a group of several,
// even two like ones are shown as one, since they may be of different parents.
func (g Group) Children() []Group {
	if g.Count() == 1 {
		return Groups(g[0].Children)
	}
	var below []*Branch
	for _, b := range g {
		below = append(below, b.Children...)
	}
	return gather(below, 2)
}

// terms is equal for grants that hold exactly the same.
func (b *Branch) terms() [2]string {
	if b.Grant == nil {
		return [2]string{}
	}
	return [2]string{strings.Join(b.Grant.Allow, "\n"), strings.Join(b.Grant.Ask, "\n")}
}

// splitByTerms sets the others apart if most of the branches hold exactly the same.
// If each holds a value of its own, as workers with a page each do, they stay together.
func (g Group) splitByTerms() []Group {
	holders := map[[2]string]Group{}
	for _, b := range g {
		terms := b.terms()
		holders[terms] = append(holders[terms], b)
	}
	half := g.Count() / 2
	for terms, most := range holders {
		if most.Count() > half && len(most) < len(g) {
			others := slices.DeleteFunc(slices.Clone(g), func(b *Branch) bool { return b.terms() == terms })
			return []Group{most, others}
		}
	}
	return []Group{g}
}

// Varied reports whether the grants differ in the values of their patterns.
func (g Group) Varied() bool {
	first := g[0].terms()
	return slices.ContainsFunc(g, func(b *Branch) bool { return b.terms() != first })
}

// Usage adds up the tokens that the grants used.
func (g Group) Usage() (sum zanjir.Usage) {
	for _, b := range g {
		if b.Grant != nil {
			sum.InputTokens += b.Grant.InputTokens
			sum.OutputTokens += b.Grant.OutputTokens
			sum.Partial = sum.Partial || b.Grant.Partial
		}
	}
	return sum
}

// Unlisted adds up the grants' refusals that were counted but not listed.
func (g Group) Unlisted() (sum uint64) {
	for _, b := range g {
		if b.Grant != nil {
			sum += b.Grant.Unlisted
		}
	}
	return sum
}

// Deeds is like actions of several steps or programs, added up.
type Deeds struct {
	zanjir.Target
	Programs []string
}

// Deeds adds up the branches' own actions, in the order of their first.
func (g Group) Deeds() []Deeds {
	var all []Deeds
	places := map[deed]int{}
	for _, b := range g {
		for _, t := range b.Targets {
			place, known := places[deedOf(t)]
			if !known {
				place = len(all)
				places[deedOf(t)] = place
				all = append(all, Deeds{Target: t})
				all[place].Count = 0
			}
			all[place].add(t)
		}
	}
	slices.SortStableFunc(all, func(a, b Deeds) int { return a.First.Compare(b.First) })
	return all
}

func (d *Deeds) add(t zanjir.Target) {
	d.Count += t.Count
	if t.First.Before(d.First) {
		d.First = t.First
	}
	if t.Last.After(d.Last) {
		d.Last = t.Last
	}
	d.Programs = include(d.Programs, t.Program)
}

// include adds a name to a sorted set of them, unless it is empty.
func include(names []string, name string) []string {
	place, known := slices.BinarySearch(names, name)
	if known || name == "" {
		return names
	}
	return slices.Insert(names, place, name)
}

// Refused adds up the spawns that the branches asked for in vain. Each describes the first of its kind.
func (g Group) Refused() []zanjir.RefusedSpawn {
	var all []zanjir.RefusedSpawn
	places := map[[2]string]int{}
	for _, b := range g {
		for _, r := range b.Refused {
			kind := [2]string{Unnumbered(r.Actor), r.Reason}
			place, known := places[kind]
			if !known {
				places[kind] = len(all)
				all = append(all, r)
				continue
			}
			all[place].Count += r.Count
			if r.Last.After(all[place].Last) {
				all[place].Last = r.Last
			}
		}
	}
	return all
}

// Counts is what must still be said of actions that there is no room to list.
type Counts struct {
	// Writes are among the Allowed. Unplaced are among either.
	Allowed, Denied, Writes, Unplaced uint64
	// Credentials are those that were sent, sorted.
	Credentials []string
}

// Add counts like actions.
func (c *Counts) Add(t zanjir.Target) {
	if t.Basis == "unplaced" {
		c.Unplaced += t.Count
	}
	if t.Decision != "allow" {
		c.Denied += t.Count
		return
	}
	c.Allowed += t.Count
	if t.Effect == "write" {
		c.Writes += t.Count
	}
	c.Credentials = include(c.Credentials, t.Credential)
}

// Walk visits each of the branches and all that is below it, parents first.
func (g Group) Walk(visit func(*Branch)) {
	for _, b := range g {
		visit(b)
		Group(b.Children).Walk(visit)
	}
}
