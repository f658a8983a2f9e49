package server

import (
	"context"
	"math"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
)

func (s *Server) exposeMetrics(context.Context) error {
	m := s.metrics
	s.authority.Decided = m.Decided
	s.authority.Finished = m.Finished
	m.Gauge("streams", "Requests and tunnels that are open.", func() float64 { return float64(s.authority.Streams()) })
	m.Counter("strangers_total", "Requests with no known key or token.", func() float64 { return float64(s.identity.Strangers()) })
	m.Gauge("ready", "1 if /readyz would answer 200.", func() float64 {
		if s.Ready(context.Background()) != nil {
			return 0
		}
		return 1
	})
	m.Gauge("unsealed_seconds", "Age of the last checkpoint if there are entries that it does not cover, or else 0.", func() float64 {
		age, err := unsealedFor(context.Background(), s.ledger)
		if err != nil {
			return math.NaN()
		}
		return age.Seconds()
	})
	s.consoleMux.Handle("GET /metrics", m.Handler(s.options.Version, func() string { return s.catalog.Load().Version }))
	return nil
}

func unsealedFor(ctx context.Context, l *ledger.Ledger) (time.Duration, error) {
	if leaves, err := l.Unsealed(ctx); len(leaves) == 0 {
		return 0, err
	}
	c, err := merkle.New(l).Checkpoint(ctx)
	return l.Now().Sub(c.Time), err
}
