package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/server/api"
	"github.com/zanjir/zanjir/internal/server/console"
	"github.com/zanjir/zanjir/internal/server/metrics"
	"github.com/zanjir/zanjir/internal/server/oauth"
)

// handlers returns the API, and the handler of the console's listener.
func (s *Server) handlers(ctx context.Context, meters *metrics.Metrics) (*api.API, http.Handler, error) {
	log := s.options.Log
	address, err := url.Parse(s.consoleAddress())
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" ||
		*address != (url.URL{Scheme: address.Scheme, Host: address.Host}) {
		return nil, nil, errors.New(
			"--console-url is a scheme and a host, with no path: write it like https://zanjir.example:7401")
	}
	pages, err := console.New(ctx, console.Options{
		Authority: s.authority, Query: s.query, Identity: s.identity, Notary: s.notary, Quota: s.quota,
		URL: address, Now: s.options.Now, Log: log,
	})
	if err != nil {
		return nil, nil, err
	}

	routes := api.New(api.Options{
		Authority: s.authority, Admin: s.admin, Gateway: s.gateway, Query: s.query, Identity: s.identity,
		Node: s, Log: log,
	})
	routes.EvidenceRoutes(s.notary)
	s.gateway.HostCommands(s.options.Home, s.Environment)
	routes.ToolRoutes(s.toolsOf)
	routes.VariableRoutes(s.vault.Secret)
	routes.ConsoleRoutes(pages.SignInLink)
	(&oauth.Server{Authority: s.authority, Identity: s.identity, Query: s.query, Quota: s.quota, Log: log}).Mount(routes.Mux)

	mux := http.NewServeMux()
	mux.Handle("/", pages)
	mux.Handle("GET /metrics", s.metricsHandler(meters))
	mux.Handle("GET /healthz", routes)
	mux.Handle("GET /readyz", routes)
	return routes, mux, nil
}

// consoleAddress is where browsers reach the console.
func (s *Server) consoleAddress() string {
	return strings.TrimSuffix(cmp.Or(s.options.ConsoleURL, s.consoleURL), "/")
}

func (s *Server) metricsHandler(m *metrics.Metrics) http.Handler {
	m.Gauge("streams", "Requests and tunnels that are open.", func() float64 { return float64(s.authority.Streams()) })
	m.Counter("strangers_total", "Requests with no known key or token.",
		func() float64 { return float64(s.identity.Strangers()) })
	m.Gauge("ready", "1 if /readyz would answer 200.", func() float64 {
		if s.Ready(context.Background()) != nil {
			return 0
		}
		return 1
	})
	m.Gauge("witnesses_failing", "Witnesses that are away, or refuse to cosign.", s.failingWitnesses)
	const unsealed = "Age of the last checkpoint if there are entries that it does not cover, or else 0."
	m.Gauge("unsealed_seconds", unsealed, func() float64 {
		age, err := unsealedFor(context.Background(), s.ledger)
		if err != nil {
			return math.NaN()
		}
		return age.Seconds()
	})
	return m.Handler(s.options.Version, func() string { return s.config.Load().Version })
}

func unsealedFor(ctx context.Context, l *ledger.Ledger) (time.Duration, error) {
	if leaves, err := l.Unsealed(ctx); len(leaves) == 0 {
		return 0, err
	}
	c, err := merkle.New(l).Checkpoint(ctx)
	return l.Now().Sub(c.Time), err
}
