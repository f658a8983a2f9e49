package place

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/agent/answer"
	"github.com/zanjir/zanjir/internal/agent/known"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A Turn is one model call. Whoever gets one must call its End.
type Turn struct {
	Placement task.Placement
	// Subagent is set if the call is a sub-agent's, and Refusal if it must not pass.
	Subagent *task.Subagent
	Refusal  *refusal.Error
	// Agent and Reader are for the call's record. See task.Action.
	Agent  string
	Reader uint64

	tracker *Tracker
	host    *host
	// session and thread are nil for an agent that is not known.
	session *session
	thread  *thread
	aside   bool

	// Allowed sets these.
	at      task.OpenCall
	senders []task.Ref
	asked   []*call
	blinded bool
}

// Turn places a model call, and ends the tool calls whose results it carries.
func (t *Tracker) Turn(r *Request, header http.Header, body []byte) *Turn {
	program, id := known.Identify(header)
	answered := answeredCalls(body)
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.hostOf(r)
	o := t.trace(h, r)
	if program != nil {
		// The call names its sub-agent, so what matters is only which could have started the process.
		o.age = max(o.age, o.running)
	}
	if r.Report == nil && !r.Watched {
		// With no process to go by, the agent's word is all that there is.
		o = origin{spot: spot{grants: []task.Ref{h.grant}}, age: task.Ageless}
	} else if o.own && r.Report.Relays && r.ProxyHeader != nil && !o.session.agent.OwnsConnection(r.ProxyHeader) {
		o = t.placeRelayed(h, o, r)
		program = nil
	} else if o.process == (processID{}) {
		program = nil
	}
	turn := &Turn{Placement: t.placement(o, r), Reader: t.reader, tracker: t, host: h, aside: id.Aside}
	if program != nil {
		turn.Refusal = turn.join(program, id, o, body)
	}
	// Only a conversation of the grant's own says who reads that grant's answers.
	if turn.aside || turn.Subagent == nil && o.basis != task.ByToken {
		turn.Reader = 0
	}
	turn.endCalls(o, answered)
	return turn
}

func (t *Tracker) hostOf(r *Request) *host {
	h := t.hosts[r.Token]
	if h == nil {
		h = &host{
			grant: r.Grant, sessions: map[processID]*session{},
			commands: map[task.Ref]time.Time{}, forgotten: map[task.Ref]time.Time{},
		}
		t.hosts[r.Token] = h
	}
	return h
}

// Forget drops what is known of the hosts whose tokens are no longer good, and reports whether any is left.
func (t *Tracker) Forget(good func(token task.Hash) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for token, h := range t.hosts {
		if good(token) {
			continue
		}
		delete(t.hosts, token)
		h.gone = true
		for _, s := range h.sessions {
			t.conversations -= len(s.threads)
		}
	}
	t.calls = slices.DeleteFunc(t.calls, func(c *call) bool { return c.host.gone })
	return len(t.hosts) > 0
}

// join finds the session and the thread of a known agent's model call.
func (turn *Turn) join(program agent.Agent, id agent.Identity, o origin, body []byte) *refusal.Error {
	t := turn.tracker
	malformed := func(id string) bool { return id != "" && !recordable(id) }
	if malformed(id.Thread) || malformed(id.Parent) || id.Subagent && (id.Thread == "" || id.Thread == id.Parent) {
		turn.Placement.Basis = task.Unplaced
		return refusal.New(refusal.AmbiguousRequest, "this model call names its sub-agent by an id that is malformed or repeated")
	}
	s := cmp.Or(turn.host.sessions[o.process], &session{agent: program, base: o.spot, threads: map[string]*thread{}})
	th := s.threads[id.Thread]
	if th == nil && t.conversations == maxConversations {
		return refusal.New(refusal.TooLarge, "the limit is %d agents and unfinished sub-agents in a task: open another task", maxConversations)
	}
	if th == nil {
		th = &thread{id: id.Thread}
		if id.Subagent {
			th.subagent = t.describe(turn.host, s, id, program.SpawnKeys(id, body))
		}
		turn.host.sessions[o.process] = s
		s.threads[id.Thread] = th
		t.conversations++
	}
	th.underWay++
	th.finished = th.finished && turn.aside
	turn.session = s
	turn.thread = th
	turn.Subagent = th.subagent
	turn.Agent = id.Agent
	return nil
}

// describe finds the tool call that started a new sub-agent, and from that its type.
func (t *Tracker) describe(h *host, s *session, id agent.Identity, keys []string) *task.Subagent {
	for i, key := range keys {
		keys[i] = agent.Digest(key)
	}
	spawns := t.callsOf(h, func(c *call) bool {
		if c.session != s || c.taken || !slices.Contains(keys, c.SpawnKey) {
			return false
		}
		byParent := c.thread.subagent == nil && id.Parent == "" || c.thread.subagent != nil && c.thread.id == id.Parent
		return byParent && (id.Type == "" || task.SameType(id.Type, c.Type))
	})
	sub := &task.Subagent{ID: id.Thread, ParentID: id.Parent}
	for _, c := range spawns {
		names := slices.DeleteFunc([]string{cmp.Or(id.Type, c.Type), id.Name}, func(name string) bool { return name == "" })
		if !slices.ContainsFunc(sub.Types, func(other []string) bool { return slices.Equal(other, names) }) {
			sub.Types = append(sub.Types, names)
		}
	}
	if len(spawns) == 0 && id.Type != "" {
		sub.Types = [][]string{{short(id.Type)}}
	}
	sub.Name = short(id.Name)
	if sub.Name == "" && len(sub.Types) == 1 && len(sub.Types[0]) > 0 {
		sub.Name = sub.Types[0][0]
	}
	if c := only(spawns); c != nil {
		c.taken = true
		sub.StartedBy = &c.OpenCall
	}
	return sub
}

// short bounds a name that is kept.
func short(name string) string { return strings.Clone(name[:min(len(name), maxID)]) }

// answeredCalls returns the ids that a model call mentions as tool_use_id, call_id or tool_call_id,
// which it does with their results. It returns nil for a body that could not be read.
func answeredCalls(body []byte) map[string]bool {
	if body == nil {
		return nil
	}
	ids := map[string]bool{}
	for rest := body; ; {
		var found bool
		_, rest, found = bytes.Cut(rest, []byte(`_id"`))
		if !found {
			return ids
		}
		value, isString := bytes.CutPrefix(bytes.TrimLeft(rest, ": \t\r\n"), []byte(`"`))
		if id, _, ends := bytes.Cut(value[:min(len(value), maxID+1)], []byte(`"`)); isString && ends {
			ids[string(id)] = true
		}
	}
}

// endCalls ends those of the turn's thread that have been answered or, given nil, all of them.
func (turn *Turn) endCalls(o origin, answered map[string]bool) {
	t := turn.tracker
	for _, c := range t.callsOf(turn.host, (*call).open) {
		sameThread := c.session == turn.session && (c.thread == nil || c.thread.id == turn.thread.id)
		if !sameThread || turn.aside || c.session == nil && !slices.Contains(o.grants, c.grant) {
			continue
		}
		if c.loose || answered == nil || answered[c.CallID] {
			c.ended = t.now()
		}
	}
}

// Allowed says where the model call was recorded: on a grant, with others that may have sent it.
func (turn *Turn) Allowed(grant task.Ref, among []task.Ref, step, action task.Ref) {
	turn.tracker.mu.Lock()
	defer turn.tracker.mu.Unlock()
	turn.at = task.OpenCall{ToolCall: task.ToolCall{ModelAction: action}, Parent: step}
	turn.senders = append([]task.Ref{grant}, among...)
	if th := turn.thread; th != nil {
		if th.grant != grant {
			th.lastTurn = 0
		}
		th.grant = grant
		if turn.Reader != 0 {
			th.lastTurn = action
		}
	}
}

// Read takes the tool calls that the answer has asked for so far. It must be
// called before the agent is given the bytes that hold them.
func (turn *Turn) Read(a *answer.Answer) {
	calls := a.TakeCalls()
	unreadable := a.Unreadable && !turn.blinded
	if len(calls) == 0 && !unreadable {
		return
	}
	turn.blinded = turn.blinded || unreadable
	// What cannot be read may do anything.
	anything := agent.Intent{Shell: true, Remote: true, Opaque: true}
	var made []call
	for _, asked := range calls {
		c := call{OpenCall: turn.at, content: contentOf(asked), loose: turn.aside}
		c.Tool = asked.Tool
		c.CallID = asked.ID
		if !recordable(asked.Tool) || !recordable(asked.ID) {
			c = call{Intent: anything, loose: true}
		} else if turn.session != nil {
			c.Intent = turn.session.agent.Intent(asked)
		}
		if c.SpawnKey != "" {
			c.SpawnKey = agent.Digest(c.SpawnKey)
			c.Type = short(c.Type)
		}
		made = append(made, c)
	}
	if unreadable {
		made = append(made, call{Intent: anything, loose: true})
	}
	turn.remember(made)
}

// remember keeps each call once for each grant that it may be of.
func (turn *Turn) remember(calls []call) {
	t := turn.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range calls {
		if turn.session == nil && c.CallID == "" {
			continue // Under an agent that is not known, a call can only add a step.
		}
		c.host = turn.host
		c.session = turn.session
		c.thread = turn.thread
		c.opened = t.now()
		for _, grant := range turn.senders {
			c.grant = grant
			kept := new(c)
			t.remember(kept)
			if len(turn.asked) < maxCalls {
				turn.asked = append(turn.asked, kept)
			}
		}
	}
}

// End ends a model call. a is nil if there was no answer. If its sub-agent has finished, End returns
// the last turn of each grant of that agent's that has. Tell Closed of those that are then closed.
func (turn *Turn) End(a *answer.Answer) (finished map[task.Ref]task.Ref) {
	t := turn.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	complete := a != nil && a.Complete
	for _, c := range turn.asked {
		c.loose = c.loose || !complete
	}
	th := turn.thread
	if th == nil {
		return nil
	}
	th.underWay--
	if complete && a.Final && (!turn.aside || th.lastTurn == 0) {
		waiting := t.callsOf(turn.host, func(c *call) bool { return c.thread == th && c.open() && !c.loose })
		th.finished = len(waiting) == 0 && !turn.blinded
	}
	if !th.done() {
		return nil
	}
	// A parent that finished first has been waiting for this.
	finished = map[task.Ref]task.Ref{}
	for _, other := range turn.session.threads {
		if other.done() {
			finished[other.grant] = other.lastTurn
		}
	}
	return finished
}

func (th *thread) done() bool { return th.subagent != nil && th.finished && th.underWay == 0 }

// Closed drops the threads of sub-agents whose grants have been closed.
func (turn *Turn) Closed(grants []task.Ref) {
	t := turn.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, th := range turn.session.threads {
		if th.done() && slices.Contains(grants, th.grant) {
			delete(turn.session.threads, id)
			t.conversations--
		}
	}
}
