//go:build unix

package quota

import (
	"math"
	"syscall"
)

// Descriptors returns how many files this process may have open.
func Descriptors() int64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for an unknown resource.
	return int64(min(limit.Cur, math.MaxInt32))
}
