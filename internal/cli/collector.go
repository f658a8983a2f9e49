package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

const (
	// serversGarbage is how much a server may allocate between two collections, however small its heap. Go's own
	// rule would run the collector for each few megabytes. A higher GOGC would cost a large heap too much.
	serversGarbage = 32 << 20
	// smallestHeap is the least that Go's collector takes a heap to be.
	smallestHeap = 4 << 20
	// usualMemory is where the collector stops letting the heap double between its runs.
	usualMemory = 288 << 20
)

// leastGarbage is serversGarbage in a server, and otherwise 0.
var leastGarbage atomic.Int64

// startPacing leaves the collector alone if the process's operator has set it.
var startPacing = sync.OnceFunc(func() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		paceCollector()
	}
})

// paceCollector sets the collector by what is in use, and runs again after each collection.
func paceCollector() {
	live := readMetrics("/gc/heap/live:bytes")
	inUse := live + readMetrics(
		"/memory/classes/heap/unused:bytes", "/memory/classes/heap/stacks:bytes", "/memory/classes/metadata/other:bytes")
	percent, limit := pace(live, inUse, leastGarbage.Load())
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(limit)
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}

// pace returns the collector's settings for a live heap, and the memory that is in use with it.
func pace(live, inUse, leastGarbage int64) (percent int, limit int64) {
	if live >= leastGarbage {
		// The limit lies above what is in use, so the collector never runs without pause.
		return 100, max(usualMemory, inUse+inUse/4)
	}
	// The next collection may find a far larger heap, and the percentage is changed only some time
	// after that. Meanwhile the limit keeps it from multiplying the new heap.
	return int(100 * leastGarbage / max(live, smallestHeap)), inUse + 2*leastGarbage
}

// readMetrics adds up some of the runtime's metrics.
func readMetrics(names ...string) (sum int64) {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for _, s := range samples {
		sum += int64(s.Value.Uint64())
	}
	return sum
}
