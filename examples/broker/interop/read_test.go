package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
	wire "github.com/sluice/sluice/reactor/client"
)

// A partition is what the read command should print for one.
type partition struct {
	number int32
	name   string
	lines  []string
}

func (p *partition) expect(key, value, header []byte) {
	if value == nil {
		value = []byte("NULL")
	}
	p.lines = append(p.lines, fmt.Sprintf("%d %s:%s codec=%s", p.number, key, value, header))
}

// end returns the batch at which a read stops.
func (p *partition) end(t *testing.T, timestamp int64) records.Batch {
	last := records.Record{Timestamp: timestamp, Key: []byte("end"), Value: []byte("end")}
	last.Headers = last.Headers.With("codec", []byte("none"))
	p.expect(last.Key, last.Value, []byte("none"))
	b, err := records.Build(records.None, last)
	require.NoError(t, err)
	return b
}

// read returns why the client could not read each of the partitions that it could not, by name. One process reads
// them all, unless it fails or is silent for too long: then another takes the rest.
func (s *session) read(all []partition, silence time.Duration) map[string]string {
	failures := map[string]string{}
	for len(all) > 0 {
		var numbers []string
		for _, p := range all {
			numbers = append(numbers, fmt.Sprint(p.number))
		}
		reader, fault := s.start("read", strings.Join(numbers, ",")), ""
		for ; len(all) > 0 && fault == ""; all = all[1:] {
			fault = reader.compare(all[0].lines, silence)
			if fault != "" {
				reader.kill()
				failures[all[0].name] = fault + ": " + reader.errors.String()
			}
		}
		if fault == "" {
			require.Empty(s.t, reader.finish())
		}
	}
	return failures
}

func (p *process) compare(lines []string, silence time.Duration) (fault string) {
	for _, want := range lines {
		select {
		case got, running := <-p.lines:
			if !running {
				return "it exited"
			} else if got != want {
				return fmt.Sprintf("it printed %.40q for %.40q", got, want)
			}
		case <-time.After(silence):
			return fmt.Sprintf("it is stuck before %.40q", want)
		}
	}
	return ""
}

func (p *process) kill() {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Cancel() // it may have exited
		_, _ = p.wait()
	}
}

// A rawProducer sends batches exactly as they are.
type rawProducer struct {
	t     *testing.T
	conn  *wire.Conn
	topic string
}

func newRawProducer(t *testing.T, addr, topic string) rawProducer {
	conn, err := wire.Dialer{}.Dial(patience(t), addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return rawProducer{t, conn, topic}
}

// send waits for the partition to have a leader, and returns its verdict.
func (r rawProducer) send(partition int32, b records.Batch) error {
	req := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: r.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: b}},
	}}}
	for ctx := patience(r.t); ; time.Sleep(20 * time.Millisecond) {
		resp, err := req.RequestWith(ctx, r.conn)
		require.NoError(r.t, err)
		code := resp.Topics[0].Partitions[0].ErrorCode
		if code != kerr.NotLeaderForPartition.Code && code != kerr.UnknownTopicOrPartition.Code {
			return kerr.ErrorForCode(code)
		}
	}
}
