package query

import (
	"context"
	"maps"
	"slices"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Telling apart the permissions of one scope takes the actions' fields. They
// are read only up to so many entries, and so many pairs of entry and permission.
const usageEntries, usagePairs = 100_000, 1_000_000

// Usage sets a grant's permissions against what it and its descendants did.
type Usage struct {
	Held []Use
	// Wanted counts, by scope, the requests that were denied for want of a permission.
	Wanted []Use
}

// A Use counts the actions under one permission.
type Use struct {
	Permission string
	Ask        bool
	Count      uint64
	// Shared says that Count is for all of the grant's permissions in this scope together.
	Shared bool
	// Partial says that Count may be too low, since the task's tallies ran out of room.
	Partial bool
	// Exceeded says that a wanted scope is held, so it was a pattern or a descendant that fell short.
	Exceeded bool
}

// Usage counts an action under each permission that it drew on.
func (r *Reader) Usage(ctx context.Context, v *View, g *task.Grant) (*Usage, error) {
	below := v.below(g.Ref)
	used := map[string]uint64{}
	wanted := map[string]uint64{}
	for _, t := range v.Tallies.Rows {
		switch {
		case !below(t.Step):
		case t.Like.Allowed():
			used[t.Like.Scope] += t.Count
		case t.Like.Reason == refusal.ScopeNotGranted:
			wanted[t.Like.Scope] += t.Count
		}
	}
	u := &Usage{}
	held := slices.Concat(g.Allow(), g.Ask())
	inScope := map[string]int{}
	for _, p := range held {
		inScope[p.Scope]++
	}
	for _, scope := range slices.Sorted(maps.Keys(wanted)) {
		u.Wanted = append(u.Wanted, Use{
			Permission: scope, Count: wanted[scope], Partial: v.Tallies.Partial,
			Exceeded: inScope[scope] > 0,
		})
	}
	var shared []int
	for i, p := range held {
		use := Use{Permission: p.String(), Ask: i >= len(g.Allow()), Count: used[p.Scope], Partial: v.Tallies.Partial}
		use.Shared = use.Count > 0 && inScope[p.Scope] > 1
		u.Held = append(u.Held, use)
		if use.Shared {
			shared = append(shared, i)
		}
	}
	if n := v.Head.Seq - g.Ref; len(shared) == 0 || n > usageEntries || n*uint64(len(shared)) > usagePairs {
		return u, nil
	}
	for _, i := range shared {
		u.Held[i].Count = 0
		u.Held[i].Shared = false
		u.Held[i].Partial = false
	}
	for raw, err := range r.ledger.Entries(ctx, v.ID, g.Ref) {
		if kind, seq, _ := raw.Peek(); err != nil || seq > v.Head.Seq {
			return u, r.ledger.Unavailable(err)
		} else if kind != task.KindAction {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return nil, r.ledger.Unavailable(err)
		}
		a := e.Body.(*task.Action)
		for _, i := range shared {
			if a.Allowed() && below(a.Step) && drawsOn(a, held[i]) {
				u.Held[i].Count++
			}
		}
	}
	return u, nil
}

// drawsOn reports whether p matches any combination of the action's values.
func drawsOn(a *task.Action, p permission.Permission) bool {
	if a.Scope != p.Scope {
		return false
	}
	for i, pattern := range p.Patterns {
		one := permission.Set{{Scope: p.Scope, Patterns: p.Patterns[i : i+1]}}
		if !slices.ContainsFunc(a.Fields, func(f permission.Field) bool {
			return f.Name == pattern.Field && slices.ContainsFunc(f.Values, func(v permission.Value) bool {
				return one.Matches(p.Scope, permission.Fields{{Name: f.Name, Values: []permission.Value{v}}})
			})
		}) {
			return false
		}
	}
	return true
}
