package gateway

import (
	"net/http"
	"time"

	"github.com/zanjir/zanjir/internal/config"
)

// NewEgress returns the transport of web.*, with no inspection before it.
func NewEgress() http.RoundTripper {
	return newEgress(&config.Config{}, nil, 256).web
}

// ShortenTimeouts sets every time-out of the servers that start before restore is called.
func ShortenTimeouts(d time.Duration) (restore func()) {
	old := timeouts
	timeouts.dial, timeouts.header, timeouts.idle, timeouts.idleUpstream = d, d, d, d
	return func() { timeouts = old }
}
