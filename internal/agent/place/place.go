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
	others := h.forgottenSince(t.now())
	found := agreeing(remote, r)
	if len(found) > 0 {
		found = append(found, slices.DeleteFunc(remote, func(c *call) bool { return !c.Opaque || slices.Contains(found, c) })...)
		return origin{spot: h.oneOf(found, others).matched(found)}
	}
	if len(remote)+len(others) > 0 {
		o.spot = h.oneOf(remote, append(others, s.base.grants...))
	}
	o.recent = o.basis != task.Unplaced || len(remote) > 0
	return o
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
