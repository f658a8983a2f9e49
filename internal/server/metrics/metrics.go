// Package metrics counts what a node does, for Prometheus.
//
// A label's values come from a fixed list in the program. None is ever a
// principal, a task, a host or anything else that a caller chooses.
package metrics

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Metrics are one node's. They are safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	make     promauto.Factory

	decisions *prometheus.CounterVec
	// What an allowed action counts is looked up once, here.
	allowed  prometheus.Counter
	outcomes [6]prometheus.Counter

	deciding, committing prometheus.Histogram
	failedCommits        prometheus.Counter
}

// New returns metrics that are all zero.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.make = promauto.With(prometheus.WrapRegistererWithPrefix("zanjir_", m.registry))
	seconds := func(name, help string) prometheus.Histogram {
		return m.make.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.00025, 2, 15)})
	}
	m.deciding = seconds("decision_seconds", "Time to decide and record an action, apart from any wait for an approval.")
	m.committing = seconds("commit_seconds", "Time of a commit, from asking for its locks until it is on disk.")
	m.failedCommits = m.make.NewCounter(prometheus.CounterOpts{Name: "commit_failures_total", Help: "Writes that the store failed."})
	m.decisions = m.make.NewCounterVec(prometheus.CounterOpts{Name: "decisions_total", Help: "Actions, by result: allow, or the code of the refusal."}, []string{"result"})
	m.allowed = m.decisions.WithLabelValues("allow")
	// An alert on its rate needs the zero before the first failure.
	m.decisions.WithLabelValues(string(refusal.LedgerUnavailable))
	outcomes := m.make.NewCounterVec(prometheus.CounterOpts{Name: "outcomes_total", Help: "Allowed actions that have ended, by class of status, or error."}, []string{"class"})
	m.outcomes[0] = outcomes.WithLabelValues("error")
	for class := 1; class < len(m.outcomes); class++ {
		m.outcomes[class] = outcomes.WithLabelValues(strconv.Itoa(class) + "xx")
	}
	return m
}

// Decided counts an action, whose error is nil if it was allowed.
func (m *Metrics) Decided(took time.Duration, err error) {
	m.deciding.Observe(took.Seconds())
	if err == nil {
		m.allowed.Inc()
	} else {
		m.decisions.WithLabelValues(cmp.Or(refusal.NameOf(err), string(refusal.Internal))).Inc()
	}
}

// Finished counts an outcome.
func (m *Metrics) Finished(o *task.Outcome) {
	class := o.Status / 100
	if o.Error != "" || class >= uint64(len(m.outcomes)) {
		class = 0
	}
	m.outcomes[class].Inc()
}

// Committed counts a write to the store.
func (m *Metrics) Committed(took time.Duration, err error) {
	if err != nil {
		m.failedCommits.Inc()
	} else {
		m.committing.Observe(took.Seconds())
	}
}

// Gauge adds a value that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() float64) {
	m.make.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
}

// Counter is Gauge for a value that only grows.
func (m *Metrics) Counter(name, help string, read func() float64) {
	m.make.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, read)
}

// Handler serves the metrics, with the program's version and that of the catalog in force.
func (m *Metrics) Handler(version string, catalog func() string) http.Handler {
	info := prometheus.NewDesc("zanjir_info", "The node's version and catalog. Always 1.", []string{"version", "catalog"}, nil)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		out <- prometheus.MustNewConstMetric(info, prometheus.GaugeValue, 1, version, catalog())
	}))
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}
