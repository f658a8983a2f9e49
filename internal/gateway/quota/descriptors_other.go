//go:build !unix

package quota

import "math"

// Descriptors returns how many files this process may have open. This system sets no limit.
func Descriptors() int64 { return math.MaxInt32 }
