package confine

import (
	"encoding/gob"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"
)

// markFile is in the cell's /dev, where only root could forge it outside.
const markFile = "/dev/.zanjir"

// A mark tells a launcher in a cell about that cell.
type mark struct {
	Port int
	// Access is what the cell has made of each path that has a rule.
	Access map[string]access
	// Sockets are those of the host that it may reach.
	Sockets []string
}

func readMark() (m mark) {
	file, err := os.Open(markFile)
	if err != nil {
		return m
	}
	defer file.Close()
	_ = gob.NewDecoder(file).Decode(&m)
	return m
}

// Around returns the gateway's port in the cell that this process is in, or 0.
func Around() (port int) { return readMark().Port }

// A tag tells which launch a process belongs to. It is the hard limit on file
// locks, which Linux has not enforced since 2.4. A process inherits it whatever
// becomes of its environment, its parent or its namespaces, and cannot raise it.
// Each launch lowers it by a random amount, so a child cannot take its parent's.
const (
	highestTag = 1 << 62
	lowestTag  = 1 << 61
)

func tagOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return limit.Max, err
}

func newTag() error {
	tag, err := tagOf(0)
	if err != nil || tag == 0 {
		return err
	}
	tag = min(tag, highestTag)
	tag -= 1 + rand.Uint64N(tag>>16+1)
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: tag, Max: tag})
}

// MarkDescendants makes [Marked] true of this process, and of all that it starts from now on.
func MarkDescendants() {
	if !Marked() {
		_ = newTag() // Lowering a limit of one's own does not fail.
	}
}

// Marked reports whether this process descends from a launcher.
func Marked() bool {
	tag, _ := tagOf(0)
	return lowestTag < tag && tag < highestTag
}
