package report

import (
	"math"
	"strconv"
	"time"
)

// Metric names a measured quantity and its unit. It is the key in JSON.
type Metric string

// The metrics. Latencies without a prefix are those of the loaded connections.
const (
	Rate                Metric = "requests_per_second"
	Records             Metric = "records_per_second"
	Bytes               Metric = "bytes_per_second"
	CPUPerMiB           Metric = "server_cpu_us_per_mib"
	Start               Metric = "start_us"
	P50                 Metric = "p50_us"
	P99                 Metric = "p99_us"
	P999                Metric = "p99.9_us"
	SendLagP99          Metric = "send_lag_p99_us"
	NetP99              Metric = "net_p99_us"
	ControlP50          Metric = "control_p50_us"
	ControlP99          Metric = "control_p99_us"
	ControlP999         Metric = "control_p99.9_us"
	FloorP50            Metric = "floor_p50_us"
	FloorP99            Metric = "floor_p99_us"
	ServerCPU           Metric = "server_cpu_us_per_request"
	Cores               Metric = "cores_of_busiest_node"
	GeneratorCPU        Metric = "generator_cpu_us_per_request"
	Allocations         Metric = "allocations_per_request"
	Memory              Metric = "resident_bytes"
	MemoryPerConnection Metric = "resident_bytes_per_connection"
)

// column is how a metric appears in text.
type column struct {
	metric  Metric
	heading string
	format  func(float64) string
}

var columns = []column{
	{Rate, "requests/s", FormatCount},
	{Records, "records/s", FormatCount},
	{Bytes, "bytes/s", FormatBytes},
	{Start, "start", formatMicros},
	{P50, "p50", formatMicros},
	{P99, "p99", formatMicros},
	{P999, "p99.9", formatMicros},
	{SendLagP99, "send lag p99", formatMicros},
	{NetP99, "net p99", formatMicros},
	{ControlP50, "control p50", formatMicros},
	{ControlP99, "control p99", formatMicros},
	{ControlP999, "control p99.9", formatMicros},
	{FloorP50, "floor p50", formatMicros},
	{FloorP99, "floor p99", formatMicros},
	{ServerCPU, "CPU/req", formatMicros},
	{CPUPerMiB, "CPU/MiB", formatMicros},
	{Cores, "cores", formatNumber},
	{GeneratorCPU, "client CPU/req", formatMicros},
	{Allocations, "allocs/req", formatNumber},
	{Memory, "memory", FormatBytes},
	{MemoryPerConnection, "memory/conn", FormatBytes},
}

func (m Metric) column() column {
	for _, c := range columns {
		if c.metric == m {
			return c
		}
	}
	return column{m, string(m), formatNumber}
}

func (m Metric) format(v float64) string { return m.column().format(v) }

// Heading is the metric's short name.
func (m Metric) Heading() string { return m.column().heading }

// FormatCount writes 1,500 as 1.5k.
func FormatCount(v float64) string { return formatScaled(v, 1000, "", "k", "M") }

func formatMicros(v float64) string { return formatScaled(v, 1000, "µs", "ms", "s") }

// FormatDuration keeps three significant digits.
func FormatDuration(d time.Duration) string {
	return formatMicros(float64(d) / float64(time.Microsecond))
}

// FormatBytes writes 1,536 as 1.5KiB.
func FormatBytes(v float64) string { return formatScaled(v, 1024, "B", "KiB", "MiB", "GiB") }

func formatScaled(v, step float64, units ...string) string {
	for math.Abs(v) >= step && len(units) > 1 {
		v, units = v/step, units[1:]
	}
	return formatNumber(v) + units[0]
}

// formatNumber keeps three significant digits and never uses an exponent.
func formatNumber(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(math.Round(v*1000)/1000, 'g', 3, 64)
}
