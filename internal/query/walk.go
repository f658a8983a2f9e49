package query

import (
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

// A walk is the chains of a task that fill many pages. To count them
// afresh for each page would take time that grows with their square.
type walk struct {
	asked  walkKey
	state  *task.State
	leads  []lead
	loaded time.Time
}

type walkKey struct {
	task         task.ID
	filter       Filter
	since, until task.Time
}

// walkLife is how long a walk is kept, and so how old a later page's counts can be.
const walkLife = 10 * time.Second

// lastWalk keeps the latest walk of any caller, and no other.
type lastWalk struct {
	mu   sync.Mutex
	walk *walk
}

func (l *lastWalk) get(asked walkKey) *walk {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.walk == nil || l.walk.asked != asked {
		return nil
	}
	return l.walk
}

func (l *lastWalk) keep(w *walk) {
	w.state.BuildIndexes() // Other questions will share it.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.walk = w
	time.AfterFunc(walkLife, l.forgetOld)
}

func (l *lastWalk) forgetOld() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.walk != nil && time.Since(l.walk.loaded) >= walkLife {
		l.walk = nil
	}
}
