package place

import (
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/task"
)

// This file follows a launcher's report from an agent to the process that connected.

// An origin is the process that a request came from, as far as it can be told.
type origin struct {
	spot
	// session is set if the process is an agent's own or its helper's, and so serves one tool call after another.
	session *session
	// own says that it is the agent's very process.
	own bool
	// process is zero if it was not traced.
	process processID
	// running is how long it has been, and age is as in task.Placement.
	running, age time.Duration
}

// trace follows the launcher's report from its command down to the process that connected.
func (t *Tracker) trace(h *host, r *Request) origin {
	report := r.Report
	o := origin{spot: spot{grants: []task.Ref{h.grant}}}
	if report != nil && report.Own {
		o.age = task.Ageless
		return o
	}
	if report == nil || !report.Rooted {
		o.spot = h.oneOf(nil, h.commandedBefore(never))
	}
	if report == nil || len(report.Lineage) == 0 {
		return o
	}
	h.clock.observe(report.Now, r.Arrived)
	last := report.Lineage[len(report.Lineage)-1]
	o.process = processID{last.PID, last.Start}
	o.running = t.now().Sub(h.clock.local(last.Start))
	for i, p := range report.Lineage {
		s := h.sessions[processID{p.PID, p.Start}]
		if s == nil {
			continue
		}
		o.spot = s.base
		o.session = s
		o.age = 0
		o.own = i == len(report.Lineage)-1
		if o.own || s.isHelper(report.Lineage[i+1], p) {
			continue
		}
		o.spot = t.placeCommand(h, s, report.Lineage[i+1])
		o.session = nil
		if o.recent {
			o.age = o.running // It serves the one call that started it.
		}
	}
	return o
}

// isHelper reports whether an agent's child is one that no tool call has asked for.
func (s *session) isHelper(child, parent agent.Process) bool {
	marked := child.Mark != parent.Mark && !child.Mark.Relay
	// If this version keeps its commands attached, that tells nothing.
	s.attachesCommands = s.attachesCommands || marked && child.Attached
	return child.Attached && !s.attachesCommands
}

// placeCommand places a process that an agent has started, and that is no helper.
func (t *Tracker) placeCommand(h *host, s *session, p agent.Process) spot {
	started := h.clock.local(p.Start)
	shells := t.callsOf(h, func(c *call) bool { return c.session == s && c.Shell && c.covers(started) })
	marked, basis := markedBy(shells, p)
	if len(marked) == 0 || t.forged(h, marked, p) {
		// It may have shed its mark, be what an earlier command left behind, or be a tool server after all.
		remote := t.callsOf(h, func(c *call) bool { return c.session == s && c.Remote && c.open() })
		return h.oneOf(remote, append(h.commandedBefore(started), s.base.grants...))
	}
	opaque := slices.DeleteFunc(shells, func(c *call) bool { return !c.Opaque || slices.Contains(marked, c) })
	found := h.oneOf(slices.Concat(marked, opaque), h.forgottenSince(started))
	if len(found.grants) == 1 {
		found.basis = basis
		found.call = only(marked)
	}
	if found.call != nil && basis == task.Matched {
		found.call.process = processID{p.PID, p.Start}
	}
	return found.lately()
}

// markedBy returns the calls that a process's mark agrees with, and on what basis.
func markedBy(calls []*call, p agent.Process) ([]*call, task.Basis) {
	var same []*call
	for _, c := range calls {
		if c.Command == "" || c.Command != p.Mark.Command {
			continue
		}
		switch c.process {
		case processID{p.PID, p.Start}:
			return []*call{c}, task.Matched
		case processID{}:
			same = append(same, c)
		}
	}
	if len(same) > 0 {
		return same, task.Matched
	}
	return claimedBy(calls, p.Mark), task.Claimed
}

// claimedBy returns the call that a mark names or, for one that a script made, the scripts of its thread.
func claimedBy(calls []*call, m agent.Mark) []*call {
	var named, scripts []*call
	for _, c := range calls {
		switch {
		case m.Call == "", m.Thread != "" && m.Thread != c.thread.id:
		case m.Call == c.CallID:
			named = append(named, c)
		case c.Script && m.Thread != "":
			scripts = append(scripts, c)
		}
	}
	if len(named) > 0 {
		return named
	}
	return scripts
}

// forged reports whether more processes carry a mark than there were calls to start them.
func (t *Tracker) forged(h *host, marked []*call, p agent.Process) bool {
	return len(marked) == 1 && slices.ContainsFunc(p.Twins, func(start time.Duration) bool {
		started := h.clock.local(start)
		others := t.callsOf(h, func(c *call) bool {
			return c != marked[0] && c.Command != "" && c.Command == p.Mark.Command && c.covers(started)
		})
		return marked[0].covers(started) && len(others) == 0
	})
}
