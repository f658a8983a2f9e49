package gateway

import (
	"slices"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

// maxShortlist is each task's room in a shortlist. Past it, the task's oldest key is forgotten.
const maxShortlist = 1024

// A shortlist remembers keys for a while. A key may be in it several times. The zero value is ready for use.
type shortlist struct {
	mu     sync.Mutex
	byTask map[task.ID][]*listed
}

type listed struct {
	key    string
	expiry *time.Timer
}

func (s *shortlist) add(id task.ID, key string, life time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTask == nil {
		s.byTask = map[task.ID][]*listed{}
	}
	if len(s.byTask[id]) >= maxShortlist {
		s.remove(id, 0)
	}
	item := &listed{key: key}
	item.expiry = time.AfterFunc(life, func() { s.takeIf(id, func(other *listed) bool { return other == item }) })
	s.byTask[id] = append(s.byTask[id], item)
}

func (s *shortlist) has(id task.ID, key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.byTask[id], func(item *listed) bool { return item.key == key })
}

// take removes a key once, and reports whether it was there.
func (s *shortlist) take(id task.ID, key string) bool {
	return s.takeIf(id, func(item *listed) bool { return item.key == key })
}

func (s *shortlist) takeIf(id task.ID, match func(*listed) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.byTask[id], match)
	if i >= 0 {
		s.remove(id, i)
	}
	return i >= 0
}

func (s *shortlist) remove(id task.ID, i int) {
	s.byTask[id][i].expiry.Stop()
	s.byTask[id] = slices.Delete(s.byTask[id], i, i+1)
	if len(s.byTask[id]) == 0 {
		delete(s.byTask, id)
	}
}
