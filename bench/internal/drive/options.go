// Package drive is the load tester: it puts a workload to any Kafka-protocol server, closed-loop
// or at a fixed rate, and checks and times every reply.
package drive

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Workload names a kind of load.
type Workload string

// The workloads.
const (
	Small    Workload = "small"
	Produce  Workload = "produce"
	Fetch    Workload = "fetch"
	EndToEnd Workload = "end-to-end"
	Churn    Workload = "churn"
	Idle     Workload = "idle"
)

func (w Workload) usesTopic() bool { return w == Produce || w == Fetch || w == EndToEnd }

const (
	maxBatchBytes  = 64 << 20
	maxBufferBytes = 2 << 30 // one request or reply for each connection
	recordOverhead = 16      // at most, for a record with no key
)

// Options describes the load. Embed it in a kong command with `embed:""`.
type Options struct {
	Workload        Workload      `short:"w" default:"small" enum:"small,produce,fetch,end-to-end,churn,idle" help:"One of ${enum}." json:"workload"`
	Connections     int           `short:"c" default:"16" help:"Connections that carry load." json:"connections"`
	InFlight        int           `default:"1" help:"The most requests that each leaves unanswered." json:"in_flight"`
	IdleConnections int           `placeholder:"N" help:"Further connections that stay silent, and must still work at the end (default: 10,000 for idle, else none)." json:"idle_connections"`
	Request         string        `default:"api-versions" enum:"api-versions,heartbeat" help:"The small request: ${enum}." json:"request"`
	Timeout         time.Duration `default:"30s" help:"How long to wait for the topic, and for replies once a step has ended." json:"timeout_ns"`

	Partitions        int               `group:"Records" default:"8" help:"Partitions of the topic that the test makes." json:"partitions"`
	ReplicationFactor int               `group:"Records" default:"-1" help:"Its replicas; -1 is the server's default." json:"replication_factor"`
	TopicConfig       map[string]string `group:"Records" mapsep:"none" placeholder:"NAME=VALUE" help:"One of its settings. May be repeated." json:"topic_config,omitempty"`
	Acks              string            `group:"Records" default:"all" enum:"0,1,all" help:"0, 1 or all." json:"acks"`
	RecordBytes       int               `group:"Records" default:"100" help:"Size of a record's value." json:"record_bytes"`
	BatchRecords      int               `group:"Records" default:"100" help:"Records in each Produce." json:"batch_records"`
	FetchBytes        int               `group:"Records" default:"1048576" help:"What each Fetch asks for." json:"fetch_bytes"`
	FillMiB           int               `group:"Records" name:"fill-mib" default:"64" help:"What the fetch workload writes first, and then reads over and over." json:"fill_mib"`
}

// Check names the first flag that is out of range.
func (o Options) Check() error {
	smallestRecord := 0
	if o.Workload == EndToEnd {
		smallestRecord = stampBytes
	}
	err := cmp.Or(
		within("--connections", o.Connections, 1, 100_000),
		within("--in-flight", o.InFlight, 1, 1024),
		within("--idle-connections", o.IdleConnections, 0, 1_000_000),
		within("--timeout", o.Timeout, time.Millisecond, time.Hour),
		within("--partitions", o.Partitions, 1, 10_000),
		within("--replication-factor", o.ReplicationFactor, -1, 100),
		within("--record-bytes", o.RecordBytes, smallestRecord, maxBatchBytes),
		within("--batch-records", o.BatchRecords, 1, 1_000_000),
		within("--fetch-bytes", o.FetchBytes, 1, maxBatchBytes),
		within("--fill-mib", o.FillMiB, 1, 1<<20),
	)
	batchBytes := (o.RecordBytes + recordOverhead) * o.BatchRecords
	buffers := o.Connections * batchBytes
	switch o.Workload {
	case Fetch:
		buffers = o.Connections * max(batchBytes, o.FetchBytes)
	case EndToEnd:
		buffers += o.Partitions * batchBytes
	}
	switch {
	case err != nil:
		return err
	case o.Workload == Churn && o.InFlight > 1:
		return errors.New("--in-flight must be 1 for churn, which makes one request on each connection")
	case !o.Workload.usesTopic():
		return nil
	case batchBytes > maxBatchBytes:
		return fmt.Errorf("--record-bytes and --batch-records make a batch of over %d MiB", maxBatchBytes>>20)
	case buffers > maxBufferBytes:
		return fmt.Errorf("the connections would need over %d GiB of buffers: lower --connections, or the size of a batch or fetch", maxBufferBytes>>30)
	}
	return nil
}

func within[T int | float64 | time.Duration](flag string, value, lowest, highest T) error {
	if value >= lowest && value <= highest {
		return nil
	}
	return fmt.Errorf("%s must be from %v to %v, not %v", flag, lowest, highest, value)
}

func (o Options) unacknowledged() bool {
	return o.Acks == "0" && (o.Workload == Produce || o.Workload == EndToEnd)
}

func (o Options) idleConnections() int {
	if o.Workload == Idle {
		return cmp.Or(o.IdleConnections, 10_000)
	}
	return o.IdleConnections
}

// String describes the load in a line.
func (o Options) String() string {
	text := fmt.Sprintf("%s, %d connections, %d in flight", o.Workload, o.Connections, o.InFlight)
	if idle := o.idleConnections(); idle > 0 {
		text += fmt.Sprintf(", %d more idle", idle)
	}
	if !o.Workload.usesTopic() {
		return text + ", " + o.Request
	}
	return text + fmt.Sprintf(", %d partitions, batches of %d × %d B, acks=%s", o.Partitions, o.BatchRecords, o.RecordBytes, o.Acks)
}
