package place

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/task"
)

// A Request is what a door knows of one that is to be placed.
type Request struct {
	// Token is the hash of the token that came with it, and Grant is that token's.
	Token task.Hash
	Grant task.Ref
	// Watched says that the grant's launcher reports every connection of its command.
	// Report is that launcher's, or nil, and Arrived is when it came.
	Watched bool
	Report  *agent.Report
	Arrived time.Time

	// ProxyHeader is that with which its connection came to the proxy, or nil at another door.
	ProxyHeader http.Header
	Method      string
	// URL is where it goes. It is nil for the API, and for an MCP message.
	URL *url.URL
	// Tool, Arguments and Meta are those of an MCP message.
	Tool, Arguments string
	Meta            func(path ...string) string
}

// A spot is where a request, or a process, is placed.
type spot struct {
	grants []task.Ref
	call   *call
	basis  task.Basis
	// recent is as in task.Placement.
	recent bool
}

// An origin is the process that a request came from, as far as it can be told.
type origin struct {
	spot
	// session is set if the process is an agent's own, or one that the agent started for no shell call.
	session *session
	// own says that it is the agent's very process.
	own bool
	// process is zero if it was not traced.
	process processID
	age     time.Duration
}

// Place places a request that is no model call.
func (t *Tracker) Place(r *Request) task.Placement {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.hosts[r.Token]
	if h == nil {
		h = &host{grant: r.Grant} // It has made no model call here, so there is nothing to keep.
	}
	o := t.trace(h, r)
	switch {
	case r.Report == nil && !r.Watched:
		o = t.placeUntraced(h, r)
	case o.own && r.Report.Relays && !o.session.agent.OwnsConnection(r.ProxyHeader):
		o = t.placeRelayed(h, o, r)
	case o.session != nil:
		o = t.placeInSession(h, o, r)
	}
	// An agent that is not known has one grant, so its calls can only add a step.
	if o.call == nil && len(o.grants) == 1 {
		unknown := t.callsOf(h, func(c *call) bool { return c.session == nil && c.open() && c.grant == o.grants[0] })
		if found := agreeing(unknown, r); len(found) == 1 {
			o.call = found[0]
			o.basis = task.Matched
		}
	}
	return t.placement(o, r)
}

func (t *Tracker) placement(o origin, r *Request) task.Placement {
	p := task.Placement{Basis: o.basis, Grants: o.grants, Reader: t.reader, Age: o.age, Recent: o.recent}
	if o.call != nil && o.call.CallID != "" {
		p.Call = &o.call.OpenCall
	}
	if r.Report != nil {
		p.Program = r.Report.Program
	}
	return p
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
	o.age = t.now().Sub(h.clock.local(last.Start))
	for i, p := range report.Lineage {
		s := h.sessions[processID{p.PID, p.Start}]
		if s == nil {
			continue
		}
		o.own = i == len(report.Lineage)-1
		o.spot = s.base
		o.session = s
		if o.own {
			break
		}
		var byShell bool
		o.spot, byShell = t.placeChild(h, s, report.Lineage[i+1])
		if byShell {
			o.session = nil
		}
	}
	return o
}

// placeChild places a process that an agent has started, and reports whether a shell call may have asked for it.
func (t *Tracker) placeChild(h *host, s *session, p agent.Process) (_ spot, byShell bool) {
	started := h.clock.local(p.Start)
	shells := t.callsOf(h, func(c *call) bool { return c.session == s && c.Shell && c.covers(started) })
	marked, basis := markedBy(shells, p)
	if len(marked) == 0 || t.forged(h, marked, p) {
		// A process can shed its mark, and an agent may adopt what an earlier command left behind.
		return h.oneOf(nil, append(h.commandedBefore(started), s.base.grants...)), len(shells) > 0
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
	found.recent = true
	return found, true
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

// placeInSession places a request of an agent's own process, or of a helper such as a tool server.
func (t *Tracker) placeInSession(h *host, o origin, r *Request) origin {
	s := o.session
	if found, ok := t.placeByID(h, s, r); ok {
		return origin{spot: found, age: task.Ageless}
	}
	remote := t.callsOf(h, func(c *call) bool { return c.session == s && c.Remote && c.open() })
	if o.own && s.errand(r, remote) {
		o.age = task.Ageless
		return o
	}
	if o.basis == task.Unplaced {
		return o
	}
	others := h.forgottenSince(t.now())
	found := agreeing(remote, r)
	if len(found) > 0 {
		found = append(found, slices.DeleteFunc(remote, func(c *call) bool { return !c.Opaque || slices.Contains(found, c) })...)
		return origin{spot: h.oneOf(found, others).matched(found)}
	}
	if len(remote)+len(others) > 0 {
		o.spot = h.oneOf(remote, append(others, s.base.grants...))
	}
	return origin{spot: o.lately()}
}

// errand reports whether a request is one that the agent makes for its own sake, and no call has asked for.
func (s *session) errand(r *Request, calls []*call) bool {
	return r.URL != nil && s.agent.Errand(r.Method, r.URL.Hostname(), r.URL.EscapedPath()) != agent.NoErrand &&
		!slices.ContainsFunc(calls, func(c *call) bool { return slices.Contains(c.content.urls, hashURL(r.URL)) })
}

// placeByID places an MCP message by the open call that it names.
func (t *Tracker) placeByID(h *host, s *session, r *Request) (spot, bool) {
	if r.Meta == nil {
		return spot{}, false
	}
	open := t.callsOf(h, func(c *call) bool { return c.session == s && c.open() && c.Remote })
	named := claimedBy(open, s.agent.MessageMark(r.Meta))
	found := h.oneOf(named, nil)
	if len(found.grants) == 1 {
		found.basis = task.Claimed
		found.call = only(named)
	}
	return found, len(named) > 0
}

// placeRelayed places what an agent's process sends on for the commands in its sandbox.
func (t *Tracker) placeRelayed(h *host, o origin, r *Request) origin {
	if found, ok := t.placeByID(h, o.session, r); ok {
		return origin{spot: found, age: task.Ageless}
	}
	running := t.callsOf(h, func(c *call) bool { return c.session == o.session && c.Shell && (c.open() || c.Background) })
	if len(running) == 0 {
		// A command that outlasts its time-out is moved to the background.
		return origin{spot: h.oneOf(nil, append(h.commandedBefore(never), o.grants...))}
	}
	return origin{spot: h.oneOf(running, h.forgottenSince(t.now())).matched(agreeing(running, r))}
}

// placeUntraced places a request on a system where no process can be traced.
func (t *Tracker) placeUntraced(h *host, r *Request) origin {
	s := h.sessions[processID{}]
	if s == nil {
		return origin{spot: spot{grants: []task.Ref{h.grant}, recent: true}}
	}
	if found, ok := t.placeByID(h, s, r); ok {
		return origin{spot: found, age: task.Ageless}
	}
	active := t.callsOf(h, func(c *call) bool {
		return c.session == s && (c.Background || c.open() && (c.Shell || c.Remote))
	})
	found := agreeing(active, r)
	// Any command may ask for any URL, but a fetch only asks for its own.
	if len(found) > 0 {
		active = slices.DeleteFunc(active, func(c *call) bool { return !c.Shell && !slices.Contains(found, c) })
	}
	others := h.forgottenSince(t.now())
	if s.errand(r, active) {
		others = append(others, h.grant)
	}
	return origin{spot: h.oneOf(active, others).matched(found)}
}

// oneOf returns the spot of a request that is from one of some calls, or of some other grants.
// With none of either, it is the host's.
func (h *host) oneOf(calls []*call, others []task.Ref) spot {
	grants := slices.Clone(others)
	for _, c := range calls {
		grants = append(grants, c.grant)
	}
	slices.Sort(grants)
	grants = slices.Compact(grants)
	if len(grants) == 0 || len(grants) == 1 && grants[0] == h.grant {
		return spot{grants: []task.Ref{h.grant}}
	}
	return spot{grants: grants, basis: task.Unplaced}
}

// matched narrows a spot to the one call that the request's content agrees with, if its grant is certain.
func (s spot) matched(agreeing []*call) spot {
	if len(s.grants) == 1 && len(agreeing) == 1 {
		s.call = agreeing[0]
		s.basis = task.Matched
	}
	return s.lately()
}

// lately notes that no call which has ended can have sent the request.
func (s spot) lately() spot {
	s.recent = true
	return s
}

func only(calls []*call) *call {
	if len(calls) != 1 {
		return nil
	}
	return calls[0]
}

// commandedBefore returns the grants that had made a shell call when a process began.
func (h *host) commandedBefore(started time.Time) (grants []task.Ref) {
	for grant, first := range h.commands {
		if !started.Before(first.Add(-2 * tick)) {
			grants = append(grants, grant)
		}
	}
	return grants
}

// forgottenSince returns the grants of which a call that was open at a time, or later, has been dropped.
func (h *host) forgottenSince(at time.Time) (grants []task.Ref) {
	for grant, until := range h.forgotten {
		if !at.After(until) {
			grants = append(grants, grant)
		}
	}
	return grants
}
