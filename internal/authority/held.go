package authority

import (
	"sync"

	"github.com/zanjir/zanjir/internal/task"
)

// maxHeld bounds the bodies that one task keeps in memory while they wait for approvals.
const maxHeld = 32 << 20

// heldBytes counts those bodies. A request that does not fit is not made to wait:
// it gets approval_pending at once, and passes when it is sent again.
type heldBytes struct {
	mu     sync.Mutex
	byTask map[task.ID]int
}

func (h *heldBytes) reserve(id task.ID, size int) bool {
	if size == 0 {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byTask[id]+size > maxHeld {
		return false
	}
	if h.byTask == nil {
		h.byTask = map[task.ID]int{}
	}
	h.byTask[id] += size
	return true
}

func (h *heldBytes) release(id task.ID, size int) {
	if size == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byTask[id] -= size
	if h.byTask[id] == 0 {
		delete(h.byTask, id)
	}
}
