package query

import (
	"iter"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/task"
)

// A part is what a trace holds of one task. Its items take their form in the API only as they are read.
type part struct {
	*View
	// above holds the steps that lead to the wanted ones, which are top and those below it.
	above   map[task.Ref]bool
	top     task.Ref
	wanted  func(step task.Ref) bool
	tallies []task.Tally
	// pools is set by poolTwins.
	pools map[task.Ref]*pool
	// catalog is set if the grants' reach is asked for.
	catalog *config.Config
}

// shown yields the form of each item that is kept.
func shown[T, U any](items iter.Seq[T], keep func(T) bool, show func(T) U) iter.Seq[U] {
	return func(yield func(U) bool) {
		for item := range items {
			if keep(item) && !yield(show(item)) {
				return
			}
		}
	}
}

func (p *part) has(step task.Ref) bool { return p.wanted(step) || p.above[step] }

func (p *part) grants() iter.Seq[zanjir.Grant] {
	return shown(p.Grants(), func(g *task.Grant) bool { return p.has(g.Ref) }, p.showGrant)
}

func (p *part) steps() iter.Seq[zanjir.Step] {
	return shown(p.Steps(), func(s *task.Step) bool { return p.has(s.Ref) }, p.showStep)
}

func (p *part) targets() iter.Seq[zanjir.Target] {
	keep := func(t task.Tally) bool { return p.wanted(t.Step) && !t.Like.Spawn() }
	return shown(slices.Values(p.tallies), keep, p.ShowTarget)
}

func (p *part) refused() iter.Seq[zanjir.RefusedSpawn] {
	keep := func(t task.Tally) bool { return p.wanted(t.Step) && t.Like.Spawn() }
	return shown(slices.Values(p.tallies), keep, p.ShowRefused)
}

func (p *part) reach() iter.Seq[zanjir.Reach] {
	return func(yield func(zanjir.Reach) bool) {
		if p.catalog == nil {
			return
		}
		for g := range p.Grants() {
			if !p.wanted(g.Ref) && g.Ref != p.Owner(p.top) {
				continue
			}
			for _, reach := range reachOf(p.catalog, p.ID, g) {
				if !yield(reach) {
					return
				}
			}
		}
	}
}

// whole returns all of the part at once.
func (p *part) whole() *zanjir.Trace {
	return &zanjir.Trace{
		Grants: slices.Collect(p.grants()), Steps: slices.Collect(p.steps()),
		Targets: slices.Collect(p.targets()), Refused: slices.Collect(p.refused()),
	}
}
