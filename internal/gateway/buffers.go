package gateway

import "sync"

// A bufferPool holds buffers of one size.
type bufferPool struct {
	size int
	pool sync.Pool
}

const bufferSize = 32 << 10

var (
	buffers = &bufferPool{size: bufferSize}
	// longBuffers pass a download on in fewer system calls.
	longBuffers = &bufferPool{size: 3 * bufferSize}
)

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*[]byte); ok {
		return *b
	}
	return make([]byte, p.size)
}

func (p *bufferPool) Put(b []byte) { p.pool.Put(&b) }

func (x *exchange) buffers() *bufferPool {
	if x.long {
		return longBuffers
	}
	return buffers
}

// Get implements httputil.BufferPool.
func (x *exchange) Get() []byte { return x.buffers().Get() }

// Put implements httputil.BufferPool.
func (x *exchange) Put(b []byte) { x.buffers().Put(b) }
