// Package metrics exports a server's statistics to Prometheus. docs/reference/metrics.md lists the names.
//
//	cfg.APIStats = true
//	srv, err := planes.Listen(cfg)
//	...
//	registry.MustRegister(metrics.NewCollector(srv))
//
// No label holds text that a client chose, so clients cannot make the number of series grow
// without bound.
package metrics

import (
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// NewCollector returns a collector that takes one [planes.Server.Snapshot] for each scrape. The
// series by API appear only if the server's Config.APIStats is set.
func NewCollector(server *planes.Server) prometheus.Collector {
	c := &collector{server: server}
	c.plane = []planeMetric{
		{c.gauge("connections", "Open connections."), func(p *stats) float64 { return float64(p.Connections) }},
		{c.gauge("connections_limit", "The most connections that the plane holds."), func(p *stats) float64 { return float64(p.Limits.MaxConnections) }},
		{c.gauge("connections_paused", "Connections not being read because their backlog, the queue or the budget is full."), func(p *stats) float64 { return float64(p.PausedConnections) }},
		{c.counter("connections_accepted_total", "Connections accepted."), func(p *stats) float64 { return float64(p.Accepted) }},
		{c.counter("acceptor_blocked_seconds_total", "Time that acceptors waited because of connection limits."), func(p *stats) float64 { return p.AcceptorBlocked.Seconds() }},
		{c.counter("logins_total", "SASL logins and re-authentications."), func(p *stats) float64 { return float64(p.Logins) }},
		{c.counter("failed_logins_total", "Logins that failed or ran out of time, and failed TLS handshakes."), func(p *stats) float64 { return float64(p.FailedLogins) }},
		{c.gauge("request_queue_entries", "Entries in the request queue."), func(p *stats) float64 { return float64(p.QueuedRequests) }},
		{c.gauge("request_queue_limit", "The length of the request queue."), func(p *stats) float64 { return float64(p.Limits.QueuedRequests) }},
		{c.gauge("response_queue_entries", "Connections with replies that their sockets have not accepted."), func(p *stats) float64 { return float64(p.QueuedResponses) }},
		{c.gauge("parked_calls", "Calls that are waiting for a delayed reply."), func(p *stats) float64 { return float64(p.ParkedCalls) }},
		{c.gauge("budget_used_bytes", "Memory in frames, decoded requests and unsent replies."), func(p *stats) float64 { return float64(p.BudgetUsedBytes) }},
		{c.gauge("budget_limit_bytes", "The size of the byte budget."), func(p *stats) float64 { return float64(p.Limits.BudgetBytes) }},
		{c.gauge("processors", "Event loops that read sockets."), func(p *stats) float64 { return float64(p.Limits.Processors) }},
		{c.gauge("processor_idle_ratio", "The share of recent time that processors waited for work."), func(p *stats) float64 { return p.ProcessorIdleRatio }},
		{c.gauge("workers", "Goroutines that run handlers."), func(p *stats) float64 { return float64(p.Limits.Workers) }},
		{c.gauge("worker_idle_ratio", "The share of recent time that workers waited for work."), func(p *stats) float64 { return p.WorkerIdleRatio }},
		{c.counter("processor_idle_seconds_total", "Time that processors waited for work."), func(p *stats) float64 { return p.ProcessorIdle.Seconds() }},
		{c.counter("worker_idle_seconds_total", "Time that workers waited for work."), func(p *stats) float64 { return p.WorkerIdle.Seconds() }},
	}
	c.closes = c.counter("connections_closed_total", "Connections closed or turned away, for a reason such as idle_timeout.", "reason")
	c.requests = c.counter("requests_total", "Calls, by how they ended: replied, no_reply, failed or abandoned.", "api", "result")
	c.versions = c.counter("request_versions_total", "Calls, by API version; -1 stands for any outside 0 to 31.", "api", "version")
	c.errors = c.counter("reply_errors_total", "Typed replies, by their first error code; -1 stands for any outside -1 to 255.", "api", "code")
	c.requestBytes = c.counter("request_bytes_total", "Bytes of requests.", "api")
	c.replyBytes = c.counter("reply_bytes_total", "Bytes of replies.", "api")
	c.stages = c.counter("request_stage_seconds_total", "Time that calls spent in each stage.", "api", "stage")
	c.duration = c.describe("request_duration_seconds", "A histogram of the time from a request's last byte to its reply's.", "api")
	return c
}

type stats = planes.PlaneStats

type collector struct {
	server       *planes.Server
	descriptions []*prometheus.Desc

	plane                              []planeMetric
	closes, requests, versions, errors family
	requestBytes, replyBytes, stages   family
	duration                           *prometheus.Desc
}

// family is a counter or a gauge. Its first label is the plane.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

type planeMetric struct {
	family
	read func(*stats) float64
}

func (c *collector) describe(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("sluice_"+name, help, append([]string{"plane"}, labels...), nil)
	c.descriptions = append(c.descriptions, desc)
	return desc
}

func (c *collector) gauge(name, help string) family {
	return family{c.describe(name, help), prometheus.GaugeValue}
}

func (c *collector) counter(name, help string, labels ...string) family {
	return family{c.describe(name, help, labels...), prometheus.CounterValue}
}

func (f family) sample(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descriptions {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	snapshot := c.server.Snapshot()
	c.collectPlane(out, "data", &snapshot.Data)
	if snapshot.Control != nil {
		c.collectPlane(out, "control", snapshot.Control)
	}
}

func (c *collector) collectPlane(out chan<- prometheus.Metric, plane string, p *stats) {
	for _, m := range c.plane {
		out <- m.sample(m.read(p), plane)
	}
	for reason, count := range p.Closes {
		out <- c.closes.sample(float64(count), plane, reason)
	}
	for api, a := range p.APIs {
		c.collectAPI(out, plane, api, &a)
	}
}

func (c *collector) collectAPI(out chan<- prometheus.Metric, plane, api string, a *handlers.APIStats) {
	for result, count := range a.Results {
		out <- c.requests.sample(float64(count), plane, api, result.String())
	}
	for version, count := range a.Versions {
		out <- c.versions.sample(float64(count), plane, api, strconv.Itoa(int(version)))
	}
	for code, count := range a.Errors {
		out <- c.errors.sample(float64(count), plane, api, strconv.Itoa(int(code)))
	}
	out <- c.requestBytes.sample(float64(a.RequestBytes), plane, api)
	out <- c.replyBytes.sample(float64(a.ReplyBytes), plane, api)
	for stage, spent := range map[string]time.Duration{
		"queue": a.Queue, "local": a.Local, "delayed": a.Delayed,
		"response_queue": a.ResponseQueue, "send": a.Send, "throttle": a.Throttle,
	} {
		out <- c.stages.sample(spent.Seconds(), plane, api, stage)
	}

	var calls uint64
	cumulative := make(map[float64]uint64, len(a.Latency))
	for _, bucket := range a.Latency {
		calls += uint64(bucket.Count)
		if bucket.UpTo != math.MaxInt64 { // Prometheus adds the +Inf bucket itself
			cumulative[bucket.UpTo.Seconds()] = calls
		}
	}
	out <- prometheus.MustNewConstHistogram(c.duration, calls, a.Total.Seconds(), cumulative, plane, api)
}
