package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
)

func dial(t *testing.T, addr string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return conn
}

// receive reads the reply to a request in a version without tagged fields.
func receive(t *testing.T, conn net.Conn, req kmsg.Request) kmsg.Response {
	var length uint32
	require.NoError(t, binary.Read(conn, binary.BigEndian, &length))
	frame := make([]byte, length)
	_, err := io.ReadFull(conn, frame)
	require.NoError(t, err)
	resp := req.ResponseKind()
	require.NoError(t, resp.ReadFrom(frame[4:]))
	return resp
}

func TestSIGTERMAnswersWhatHasArrived(t *testing.T) {
	dir := t.TempDir()
	broker := start(t, dir)
	metadata := &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}
	fetch := &kmsg.FetchRequest{Version: 4, ReplicaID: -1, MinBytes: 1, MaxWaitMillis: 60_000, Topics: []kmsg.FetchRequestTopic{
		{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{}}},
	}}
	produce := &kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Plain(t, 0, "last words")}}},
	}}
	var pipeline []byte
	for i, req := range []kmsg.Request{metadata, fetch, produce} {
		pipeline = append(pipeline, kmsg.NewRequestFormatter().AppendRequest(nil, req, int32(i))...)
	}
	conn := dial(t, broker.data)
	_, err := conn.Write(pipeline)
	require.NoError(t, err)
	receive(t, conn, metadata) // so the broker has all three, with the Produce stuck behind the Fetch

	require.NoError(t, broker.cmd.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, receive(t, conn, fetch).(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode)
	assert.Zero(t, receive(t, conn, produce).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	conn.Close()
	<-broker.exited
	require.NoError(t, broker.exitErr)
	assert.FileExists(t, filepath.Join(dir, ".kafka_cleanshutdown"))

	fetched, err := fetch.RequestWith(t.Context(), planestest.NewClient(dial(t, start(t, dir).data)))
	require.NoError(t, err)
	assert.Equal(t, []string{"last words"}, batchtest.Values(t, fetched.Topics[0].Partitions[0].RecordBatches))
}

func TestEachListenerAdvertisesAnAddressThatReachesIt(t *testing.T) {
	broker := start(t, t.TempDir(), "--listen", ":0", "--node-id", "4", "--rack", "east")
	_, port, err := net.SplitHostPort(broker.data)
	require.NoError(t, err)
	for _, addr := range []string{"127.0.0.1:" + port, broker.control} {
		resp, err := (&kmsg.MetadataRequest{Version: 12}).RequestWith(t.Context(), planestest.NewClient(dial(t, addr)))
		require.NoError(t, err)
		self := resp.Brokers[0]
		assert.Equal(t, "4 east "+addr, fmt.Sprintf("%d %s %s:%d", self.NodeID, *self.Rack, self.Host, self.Port))
	}
}

func TestStartupErrorsNameTheirCause(t *testing.T) {
	busyDir := t.TempDir()
	running := start(t, busyDir)
	for cause, flags := range map[string][]string{
		"in use by another broker": {"--data-dir", busyDir},
		"address already in use":   {"--listen", running.data},
		running.control:            {"--control-listen", running.control},
		"--metrics-listen":         {"--metrics-listen", running.metrics},
		"missing port":             {"--listen", "127.0.0.1"},
		"need a host:port":         {"--metrics-listen", ""},
		"--node-id":                {"--node-id=-1"},
		"--rack":                   {"--rack", strings.Repeat("r", 256)},
		"unknown flag --colour":    {"--colour"},
	} {
		output, err := brokerCommand(t, t.TempDir(), flags...).CombinedOutput()
		require.Error(t, err, cause)
		assert.Contains(t, string(output), cause)
	}
}
