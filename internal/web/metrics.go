package web

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"landfall/events"
	"landfall/projections"
)

// metrics holds the Prometheus counters and histograms. Every label has a fixed set of values: none is a story's id, a
// model's name or other text from outside, so the number of series is bounded.
type metrics struct {
	registry       *prometheus.Registry
	events, tokens *prometheus.CounterVec
	cost           *prometheus.CounterVec
	gates, turns   *prometheus.HistogramVec
}

func newMetrics(fleet Fleet) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		seconds := []float64{1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600}
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: seconds}, labels)
	}
	m := &metrics{
		registry: prometheus.NewRegistry(),
		events:   counter("landfall_events_total", "Events appended, by type.", "type"),
		tokens:   counter("landfall_tokens_total", "Tokens that agents reported.", "role", "kind"),
		cost:     counter("landfall_cost_usd_total", "Cost that agents reported, in US dollars.", "role"),
		gates:    histogram("landfall_gate_duration_seconds", "Duration of the test commands that Landfall ran. Reused results are not counted.", "purpose", "result"),
		turns:    histogram("landfall_turn_duration_seconds", "Duration of agents' turns.", "role", "ending"),
	}
	m.registry.MustRegister(m.events, m.tokens, m.cost, m.gates, m.turns, gauges{fleet})
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// RecordMetrics adds an event to the counters and histograms. They start at zero when the server starts.
func (s *Server) RecordMetrics(e events.Event) {
	m := s.metrics
	m.events.WithLabelValues(string(e.Type())).Inc()
	for _, run := range events.RunsOf(e.Data) {
		m.gates.WithLabelValues(string(run.Purpose), string(run.Result)).Observe(float64(run.WallMS) / 1000)
	}
	turn := events.TurnOf(e.Data)
	if turn == nil {
		return
	}
	role := string(turn.Role)
	m.turns.WithLabelValues(role, string(turn.Ending)).Observe(float64(turn.WallMS) / 1000)
	// The numbers come from an agent and are not trusted. A counter panics if a negative one is added.
	for _, used := range turn.Usage {
		for kind, n := range map[string]int64{
			"input": used.InputTokens, "output": used.OutputTokens, "cache_read": used.CacheReadTokens, "cache_write": used.CacheWriteTokens,
		} {
			m.tokens.WithLabelValues(role, kind).Add(float64(max(n, 0)))
		}
		if used.CostUSD != nil {
			m.cost.WithLabelValues(role).Add(max(*used.CostUSD, 0))
		}
	}
}

// gauges is a collector that computes the gauges from the current state at each scrape.
type gauges struct{ fleet Fleet }

// Describe implements prometheus.Collector. It describes no metric, because the set of series changes between scrapes.
func (gauges) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (g gauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, labels prometheus.Labels, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	now := g.fleet.Clock.Now()
	var status projections.Status
	var day projections.DailySpend
	g.fleet.View(func(s *projections.State) { status, day = s.Status(now), s.Daily })
	oneIf := map[bool]float64{true: 1}
	gauge("landfall_driving", "1 if a daemon, or any drive, is running.", nil, oneIf[g.fleet.Driving()])
	gauge("landfall_base_red", "1 if the tests fail on the base branch.", nil, oneIf[status.Base.Result == events.Red])
	gauge("landfall_log_seq", "The sequence number of the last event.", nil, float64(status.Seq))
	gauge("landfall_tokens_today", "Tokens spent today (UTC), as counted against the daily budget.", nil, oneIf[day.Date == now.UTC().Format(time.DateOnly)]*float64(day.Tokens))
	gauge("landfall_attention", "Things that wait for a person.", nil, float64(len(status.Attention)))
	for _, lane := range status.Lanes {
		labels := prometheus.Labels{"lane": string(lane.Name)}
		gauge("landfall_lane_running", "Jobs that a lane is running.", labels, float64(lane.Running))
		gauge("landfall_lane_ceiling", "The most jobs that a lane may run.", labels, float64(lane.Ceiling))
		if lane.Running == 0 {
			gauge("landfall_lane_idle", "1 if a lane is idle. The code label gives the reason.", prometheus.Labels{"lane": string(lane.Name), "code": string(lane.IdleCode)}, 1)
		}
	}
	for _, t := range countByState(status.Stories) {
		gauge("landfall_stories", "Stories, by state.", prometheus.Labels{"state": string(t.State)}, float64(t.Count))
	}
	waiting, longest := map[projections.WaitCode]float64{}, map[projections.WaitCode]float64{}
	for _, st := range status.Stories {
		if wait := st.Reason; wait != nil && wait.Code != projections.WaitRunning {
			waiting[wait.Code]++
			longest[wait.Code] = max(longest[wait.Code], now.Sub(wait.Since).Seconds())
		}
	}
	for code, n := range waiting {
		labels := prometheus.Labels{"code": string(code)}
		gauge("landfall_waits", "Stories that are not moving, by reason.", labels, n)
		gauge("landfall_wait_longest_seconds", "The age of the oldest wait, by reason.", labels, longest[code])
	}
}
