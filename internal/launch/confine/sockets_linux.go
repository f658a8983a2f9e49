package confine

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Bounds on what one cell can make its launcher hold.
const (
	maxOwnSockets     = 512
	maxRefusedSockets = 8
)

// unixSockets knows which Unix sockets with a path a cell may connect to.
type unixSockets struct {
	named []string

	mu      sync.Mutex
	own     []ownSocket // oldest first
	refused []string
}

// An ownSocket is one that a process in the cell listens on.
type ownSocket struct {
	// file is kept open, so that no other file can take its inode's number.
	file int
	id   fileID
	tag  uint64
}

type fileID struct{ device, inode uint64 }

func idOf(info *unix.Stat_t) fileID { return fileID{info.Dev, info.Ino} }

func newUnixSockets(named []string) *unixSockets { return &unixSockets{named: named} }

// add takes over the open file of a socket that a process with this tag listens on.
func (u *unixSockets) add(file int, tag uint64) {
	var info unix.Stat_t
	_ = unix.Fstat(file, &info)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.forget(func(s ownSocket) bool {
		var now unix.Stat_t
		return s.id == idOf(&info) || unix.Fstat(s.file, &now) != nil || now.Nlink == 0
	})
	if len(u.own) == maxOwnSockets {
		oldest := u.own[0]
		u.forget(func(s ownSocket) bool { return s == oldest })
	}
	u.own = append(u.own, ownSocket{file, idOf(&info), tag})
}

func (u *unixSockets) forget(which func(ownSocket) bool) {
	u.own = slices.DeleteFunc(u.own, func(s ownSocket) bool {
		if !which(s) {
			return false
		}
		_ = unix.Close(s.file)
		return true
	})
}

// mayReach reports whether a process with this tag may connect to an open file, which it calls path.
func (u *unixSockets) mayReach(file int, path string, tag uint64) bool {
	var info unix.Stat_t
	if unix.Fstat(file, &info) != nil {
		return false
	}
	for _, name := range u.named {
		var named unix.Stat_t
		if unix.Stat(name, &named) == nil && idOf(&named) == idOf(&info) {
			return true
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if slices.ContainsFunc(u.own, func(s ownSocket) bool { return s.id == idOf(&info) && s.tag == tag }) {
		return true
	}
	if len(u.refused) < maxRefusedSockets && !slices.Contains(u.refused, path) {
		u.refused = append(u.refused, path)
	}
	return false
}

// close returns the paths that were refused.
func (u *unixSockets) close() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.forget(func(ownSocket) bool { return true })
	return slices.Clone(u.refused)
}
