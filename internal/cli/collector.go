package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// heapFloor is never touched, so it takes no real memory. The collector counts it
// as live, and so runs once for each 24 MB allocated instead of each 4 MB. Unlike a
// higher GOGC, that costs a server with a large heap no more than one with a small.
var heapFloor []byte

// usualMemory is where the collector stops letting the heap double between its runs.
const usualMemory = 320 << 20

// tuned reports whether the process's operator has set the collector, which is then left alone.
func tuned() bool { return os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" }

func spareTheCollector() {
	if !tuned() && heapFloor == nil {
		heapFloor = make([]byte, 24<<20)
	}
}

var restraining sync.Once

// restrainGarbage keeps the process within usualMemory or, if more is in use, lets garbage
// add a quarter to that. The limit follows each collection, so the collector never runs without pause.
func restrainGarbage() {
	if tuned() {
		return
	}
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/memory/classes/metadata/other:bytes"},
	}
	metrics.Read(samples)
	var inUse uint64
	for _, s := range samples {
		inUse += s.Value.Uint64()
	}
	debug.SetMemoryLimit(max(usualMemory, int64(inUse+inUse/4)))
	runtime.AddCleanup(new([32]byte), func(struct{}) { restrainGarbage() }, struct{}{})
}
