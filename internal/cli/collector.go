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

// paceCollector keeps the process within usualMemory or, if more is in use, lets garbage add
// a quarter to that. It runs again after each collection, so the collector never runs without pause.
func paceCollector() {
	live := readMetrics("/gc/heap/live:bytes")
	debug.SetGCPercent(int(max(100, 100*leastGarbage.Load()/max(live, smallestHeap))))
	inUse := live + readMetrics(
		"/memory/classes/heap/unused:bytes", "/memory/classes/heap/stacks:bytes", "/memory/classes/metadata/other:bytes")
	debug.SetMemoryLimit(max(usualMemory, inUse+inUse/4))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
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
