package view

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
)

// PrunedHostsFolder holds a record for each host of each pruned task, under TARGET/TASK.
const PrunedHostsFolder = "pruned-host/"

// MostPrunedHosts bounds those that are kept of one task.
const MostPrunedHosts = 1000

// OtherHosts is the target of a record which says that its task had more hosts than are kept.
const OtherHosts = "*"

// PrunedHosts returns what stays of a task's actions when it is pruned. Of too many
// hosts, it keeps those that were written to, and then those that were reached.
func PrunedHosts(s *task.State) []zanjir.PrunedHost {
	byTarget := map[string]*zanjir.PrunedHost{}
	of := func(target string) *zanjir.PrunedHost {
		return &zanjir.PrunedHost{
			TaskID: string(s.ID), Principal: s.Task.Principal,
			Host: zanjir.Host{Target: target, Tasks: 1},
		}
	}
	for _, t := range s.Tallies.Rows {
		if t.Like.Target == "" {
			continue
		}
		h := byTarget[t.Like.Target]
		if h == nil {
			h = of(t.Like.Target)
			h.First = t.First.Shown()
			byTarget[h.Target] = h
		}
		if t.Last.Shown().After(h.Last) {
			h.Last = t.Last.Shown()
		}
		CountOn(&h.Host, *t.Like, t.Count)
		for name := range task.CredentialNames(t.Like.Credential) {
			if !slices.Contains(h.Credentials, name) {
				h.Credentials = append(h.Credentials, name)
			}
		}
	}
	all := slices.SortedFunc(maps.Values(byTarget), func(a, b *zanjir.PrunedHost) int {
		return cmp.Or(cmp.Compare(b.Writes, a.Writes), cmp.Compare(b.Reads, a.Reads), cmp.Compare(a.Target, b.Target))
	})
	if len(all) > MostPrunedHosts || s.Tallies.Partial {
		others := of(OtherHosts)
		others.First = s.Grant(task.Root).Issued.Shown()
		others.Last = s.Time.Shown()
		all = append(all[:min(len(all), MostPrunedHosts)], others)
	}
	kept := make([]zanjir.PrunedHost, len(all))
	for i, h := range all {
		kept[i] = *h
	}
	return kept
}

// CountOn adds like actions to a host's reads, writes or denials.
func CountOn(h *zanjir.Host, like task.Like, n uint64) {
	switch {
	case !like.Allowed():
		h.Denied += n
	case like.Writes:
		h.Writes += n
	default:
		h.Reads += n
	}
}
