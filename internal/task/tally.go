package task

import (
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
)

// These bound what a State keeps for an agent that takes step after step, or tries host after host.
const maxTallies, maxLikes = 1_000_000, 100_000

// Tallies count a task's repeated actions and refused spawns, so that a trace need not read them.
type Tallies struct {
	// Rows are in the order of their first entries.
	Rows []Tally
	// Likes holds each Like of the rows once.
	Likes []*Like
	// Partial is set once a row was left out for want of room. Reading the
	// entries into Tallies with a larger Room then gives the rest.
	Partial bool
	// Room bounds the rows, if it is more than the default.
	Room int

	// kinds finds a place in Likes, and index one in Rows.
	kinds map[Like]int
	index map[rowKey]int
	// denied holds the first targets that have a denial.
	denied map[string]bool
}

type rowKey struct {
	step Ref
	kind int
}

// Like is what the entries of one tally have in common, beside their step.
type Like struct {
	// Reason is empty for allowed actions.
	Reason                    refusal.Code
	Target, Scope, Credential string
	Basis                     Basis
	Program                   string
	Writes                    bool
	// Actor and Detail are set for refused spawns only.
	Actor, Detail string
}

// A Tally counts like entries of one step.
type Tally struct {
	Step Ref
	// Like is shared with other tallies.
	Like        *Like
	Count       uint64
	First, Last Time
}

// LikeOf returns what an action or a refused spawn is counted under, and false for any other entry.
func LikeOf(body Body) (Like, bool) {
	switch b := body.(type) {
	case *Action:
		return Like{
			Reason: b.Reason, Target: b.Target, Scope: b.Scope, Credential: b.Credential,
			Basis: b.Basis, Program: b.Program, Writes: b.IsWrite(),
		}, true
	case *SpawnRefused:
		return Like{Reason: b.Reason, Actor: b.Actor, Detail: b.Detail}, true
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
	kind, known := t.kinds[like]
	key := rowKey{StepOf(e.Body), kind}
	if i, ok := t.index[key]; ok && known {
		t.Rows[i].Count++
		t.Rows[i].Last = e.Time
		return
	}
	if len(t.Rows) >= max(t.Room, maxTallies) || !known && len(t.Likes) >= max(t.Room, maxLikes) {
		t.Partial = true
		return
	}
	if !known {
		key.kind = len(t.Likes)
		t.Likes = append(t.Likes, like.clone())
		t.noteLike(key.kind)
	}
	t.index[key] = len(t.Rows)
	t.Rows = append(t.Rows, Tally{key.step, t.Likes[key.kind], 1, e.Time, e.Time})
}

// StepOf returns the step of an action or a refused spawn, and 0 for any other entry.
func StepOf(body Body) Ref {
	switch b := body.(type) {
	case *Action:
		return b.Step
	case *SpawnRefused:
		return b.Step
	}
	return 0
}

// derive builds the unexported fields, unless that has been done.
func (t *Tallies) derive() {
	if t.index != nil {
		return
	}
	t.index = make(map[rowKey]int, len(t.Rows))
	t.kinds = map[Like]int{}
	t.denied = map[string]bool{}
	for kind := range t.Likes {
		t.noteLike(kind)
	}
	for i, row := range t.Rows {
		t.index[rowKey{row.Step, t.kinds[*row.Like]}] = i
	}
}

func (t *Tallies) noteLike(kind int) {
	like := t.Likes[kind]
	t.kinds[*like] = kind
	if !like.Allowed() && len(t.denied) < FirstDenials {
		t.denied[like.Target] = true
	}
}

// row codes a row for a snapshot, with its Like as a place in Likes.
func (t *Tallies) row(c *codec, row *Tally) {
	var kind uint64
	if !c.reading {
		kind = uint64(t.kinds[*row.Like])
	}
	c.uvarint(&row.Step)
	c.uvarint(&kind)
	c.uvarint(&row.Count)
	c.time(1, &row.First)
	c.time(2, &row.Last)
	c.flag(3, new(true)) // It parts the fields that may be left out from the next row.
	if kind >= uint64(len(t.Likes)) {
		c.damaged = true
	} else if c.reading {
		row.Like = t.Likes[kind]
	}
}

// clone copies the texts, which may share the memory of a whole segment.
func (l Like) clone() *Like {
	l.Reason = refusal.Code(strings.Clone(string(l.Reason)))
	l.Basis = Basis(strings.Clone(string(l.Basis)))
	l.Program = strings.Clone(l.Program)
	l.Target = strings.Clone(l.Target)
	l.Scope = strings.Clone(l.Scope)
	l.Credential = strings.Clone(l.Credential)
	return &l
}

// FirstDenials is on how many targets a task's first denial gets an entry, however fast its refusals come.
const FirstDenials = 1000

// FirstDenial reports whether a denial on a target would be one of those.
func (t *Tallies) FirstDenial(target string) bool {
	t.derive()
	return target != "" && !t.denied[target] && len(t.denied) < FirstDenials && !t.Partial
}

// Allowed reports whether these are allowed actions, and not denials or refused spawns.
func (l Like) Allowed() bool { return l.Reason == "" }

// Spawn reports whether these are refused spawns rather than actions.
func (l Like) Spawn() bool { return l.Detail != "" }
