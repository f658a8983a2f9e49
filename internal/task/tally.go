package task

import (
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
)

// maxTallies bounds what a State keeps for an agent that tries host after host.
const maxTallies = 100_000

// Tallies count a task's repeated actions and refused spawns, so that a trace need not read them.
type Tallies struct {
	// Rows are in the order of their first entries.
	Rows []Tally
	// Partial is set once a row was left out for want of room. Reading the
	// entries into Tallies with a larger Room then gives the rest.
	Partial bool
	// Room bounds the rows, if it is more than the default.
	Room int

	index map[Like]int
	// denied holds the first targets that have a denial.
	denied map[string]bool
}

// Like is what the entries of one tally have in common.
type Like struct {
	Step Ref
	// Reason is empty for allowed actions.
	Reason                    refusal.Code
	Target, Scope, Credential string
	Basis                     Basis
	Program                   string
	Writes                    bool
	// Actor and Detail are set for refused spawns only.
	Actor, Detail string
}

// A Tally counts like entries.
type Tally struct {
	Like        Like
	Count       uint64
	First, Last Time
}

// LikeOf returns what an action or a refused spawn is counted under, and false for any other entry.
func LikeOf(body Body) (Like, bool) {
	switch b := body.(type) {
	case *Action:
		return Like{
			Step: b.Step, Reason: b.Reason, Target: b.Target, Scope: b.Scope, Credential: b.Credential,
			Basis: b.Basis, Program: b.Program, Writes: b.IsWrite(),
		}, true
	case *SpawnRefused:
		return Like{Step: b.Step, Reason: b.Reason, Actor: b.Actor, Detail: b.Detail}, true
	}
	return Like{}, false
}

// IsWrite reports whether the action may change something. An entry that names no node is from
// before effects were recorded, and is judged by its method and its scope's name.
func (a *Action) IsWrite() bool {
	if a.Writes || a.Node != "" && a.Scope != "" {
		return a.Writes
	}
	safe := a.Method == "GET" || a.Method == "HEAD" || a.Method == "OPTIONS"
	return !safe && !strings.HasSuffix(a.Scope, ".read")
}

// Add counts an action or a refused spawn, and ignores any other entry.
func (t *Tallies) Add(e *Entry) {
	like, counted := LikeOf(e.Body)
	if !counted {
		return
	}
	t.derive()
	if i, ok := t.index[like]; ok {
		t.Rows[i].Count++
		t.Rows[i].Last = e.Time
		return
	}
	if len(t.Rows) >= max(t.Room, maxTallies) {
		t.Partial = true
		return
	}
	// These may share the memory of a whole segment.
	like.Reason = refusal.Code(strings.Clone(string(like.Reason)))
	like.Basis = Basis(strings.Clone(string(like.Basis)))
	like.Program = strings.Clone(like.Program)
	like.Target = strings.Clone(like.Target)
	like.Scope = strings.Clone(like.Scope)
	like.Credential = strings.Clone(like.Credential)
	t.note(like, len(t.Rows))
	t.Rows = append(t.Rows, Tally{like, 1, e.Time, e.Time})
}

// derive builds the unexported fields, once they are needed.
func (t *Tallies) derive() {
	if t.index != nil {
		return
	}
	t.index = make(map[Like]int, len(t.Rows))
	t.denied = map[string]bool{}
	for i, row := range t.Rows {
		t.note(row.Like, i)
	}
}

func (t *Tallies) note(like Like, row int) {
	t.index[like] = row
	if !like.Allowed() && len(t.denied) < FirstDenials {
		t.denied[like.Target] = true
	}
}

// FirstDenials is on how many targets a task's first denial gets an entry, however fast its refusals come.
const FirstDenials = 1000

// FirstDenial reports whether a denial on a target would be one of those. Only a writer of the state may ask.
func (t *Tallies) FirstDenial(target string) bool {
	t.derive()
	return target != "" && !t.denied[target] && len(t.denied) < FirstDenials && !t.Partial
}

// Allowed reports whether these are allowed actions, and not denials or refused spawns.
func (l Like) Allowed() bool { return l.Reason == "" }

// Spawn reports whether these are refused spawns rather than actions.
func (l Like) Spawn() bool { return l.Detail != "" }
