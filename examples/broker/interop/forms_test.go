package interop

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/batchtest/forms"
	"github.com/sluice/sluice/protocol/records"
)

// stuck is how long a client may print nothing, when it should be able to read on and when it should not.
const stuck, stuckAsExpected = 2 * time.Minute, 20 * time.Second

// writeForms gives each form a partition, and returns those that the server stored, by the form's name.
func writeForms(t *testing.T, addr string) map[string]partition {
	all, stored, now := forms.All(), map[string]partition{}, time.Now().UnixMilli()
	_, err := admin(t, addr).CreateTopic(patience(t), int32(len(all)), 1, nil, "forms")
	require.NoError(t, err)
	producer := newRawProducer(t, addr, "forms")
	for i, form := range all {
		p := partition{number: int32(i), name: form.String()}
		if producer.send(p.number, form.Batch(t, now)) != nil {
			continue
		}
		for _, r := range form.Records() {
			p.expect(r.Key, r.Value, r.Headers[0].Value)
		}
		require.NoError(t, producer.send(p.number, p.end(t, now)))
		stored[p.name] = p
	}
	return stored
}

// readForms returns the client's failures among the chosen forms of the codecs that it has.
func (c client) readForms(
	t *testing.T, addr string, stored map[string]partition, silence time.Duration, chosen func(forms.Form) bool,
) map[string]string {
	var wanted []partition
	for _, form := range forms.All() {
		if p, ok := stored[form.String()]; ok && chosen(form) && slices.Contains(c.codecs, form.Codec.String()) {
			wanted = append(wanted, p)
		}
	}
	s := c.at(t, addr)
	s.topic = "forms"
	return s.read(wanted, silence)
}

func TestEveryClientReadsEveryFormThatIsAccepted(t *testing.T) {
	t.Parallel()
	addr := startCluster(t, oneNode, "group.initial.rebalance.delay.ms=0").Node(1).Advertised
	stored := writeForms(t, addr)
	for _, form := range forms.All() {
		_, accepted := stored[form.String()]
		assert.Equal(t, form.Refuser == forms.Nobody, accepted, form)
	}
	inParallel(t, clients, func(t *testing.T, c client) {
		assert.Empty(t, c.readForms(t, addr, stored, stuck, func(forms.Form) bool { return true }))
	})
}

// At that level it declares a window of 64 MiB, however little it sends.
func TestJavaWritesZstdAtLevel21(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, oneNode)
	node := cluster.Node(1)
	s := named("java")[0].at(t, node.Advertised, "ZSTD_LEVEL=21")
	cluster.CreateTopic(s.topic, [][]int32{oneNode})
	producer := s.start("produce", "zstd")
	_, err := fmt.Fprintln(producer.input, "k:hi")
	require.NoError(t, err)
	producer.finish()

	stored := node.Stored(s.topic, 0)
	assert.Equal(t, []string{"hi"}, batchtest.Values(t, stored))
	var header zstd.Header
	require.NoError(t, header.Decode(stored[records.HeaderSize:]))
	assert.EqualValues(t, 64<<20, header.WindowSize)
}

// With SLUICE_FULL=1 every client tries all that Kafka stores, and -v shows who fails on what.
func TestKafkaOrAClientCannotReadEachFormThatIsRefused(t *testing.T) {
	t.Parallel()
	addr := startKafka(t)
	stored := writeForms(t, addr)
	for _, form := range forms.All() {
		_, accepted := stored[form.String()]
		assert.Equal(t, form.Refuser != forms.Kafka, accepted, "whether Kafka accepts %v", form)
	}
	inParallel(t, clients, func(t *testing.T, c client) {
		failures := c.readForms(t, addr, stored, stuckAsExpected, func(form forms.Form) bool {
			return form.Refuser == c.name || full
		})
		for _, form := range forms.All() {
			why, failed := failures[form.String()]
			assert.True(t, failed || form.Refuser != c.name, "it reads %v", form)
			if failed {
				t.Logf("%v: %.40s ... %q", form, why, why[max(0, len(why)-160):])
			}
		}
	})
}

func startKafka(t *testing.T) string {
	port := freePortPair(t, 23_400)
	cmd := exec.CommandContext(t.Context(), kafkaDir+"/kafka.sh", "start", t.TempDir(),
		"group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=1", "log.index.size.max.bytes=4096")
	cmd.Env = append(os.Environ(), fmt.Sprint("PORT=", port), "HEAP=512m", "KAFKA_LOG_LEVEL=off",
		"JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1")
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it is killed when the test ends
	addr := fmt.Sprint("127.0.0.1:", port)
	observer := admin(t, addr)
	require.Eventually(t, func() bool {
		brokers, _ := observer.ListBrokers(t.Context())
		return len(brokers) == 1
	}, 4*time.Minute, 200*time.Millisecond, "Kafka did not start")
	return addr
}

// freePortPair looks below the ports that the system hands out, which other tests could take while Kafka starts.
func freePortPair(t *testing.T, from int) int {
	free := func(port int) bool {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && listener.Close() == nil
	}
	for port := from; port < from+100; port += 2 {
		if free(port) && free(port+1) {
			return port
		}
	}
	require.FailNow(t, "no two ports are free")
	return 0
}
