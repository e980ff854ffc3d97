package interop

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/pgtest"
)

// startReplicated is for applications that create topics of their own.
func startReplicated(t *testing.T) *clustertest.Cluster {
	return startCluster(t, threeNodes, "default.replication.factor=3", "min.insync.replicas=2",
		"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3", "group.initial.rebalance.delay.ms=0")
}

func TestStreamsCountsExactlyOnThreeNodes(t *testing.T) {
	t.Parallel()
	cluster := startReplicated(t)
	countWords(t, cluster.Bootstrap(), eachNode(cluster)...)
}

func TestStreamsCountsExactlyOnPostgreSQL(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	addr, kill := serveUntilKilled(t, "postgres", "--listen", lastingAddr(t), "--database", db.URL)
	server := victim{
		kill:    func() { kill() },
		restart: func() { _, kill = serveUntilKilled(t, "postgres", "--listen", addr, "--database", db.URL) },
	}
	countWords(t, []string{addr}, server, victim{kill: db.Kill, restart: db.Restart})
}

// lastingAddr is below the ports that the system hands out, so that nothing takes it while its server is down.
func lastingAddr(t *testing.T) string { return fmt.Sprint("127.0.0.1:", freePortPair(t, 21_800)) }

// countWords runs Counter, which sends each input through a repartition topic and a store with a changelog.
func countWords(t *testing.T, addrs []string, servers ...victim) {
	observer, producer, state := admin(t, addrs...), connect(t, addrs), t.TempDir()
	created, err := observer.CreateTopics(patience(t), 3, -1, nil, "words", "counts")
	require.NoError(t, err)
	require.NoError(t, created.Error())
	wordOf := func(id int64) string { return fmt.Sprint("word", id%23) }

	p := &pipeline{t: t, addrs: addrs, output: "counts", start: func() *process {
		return startApplication(t, jvm(kafkaDir, "Counter"), strings.Join(addrs, ","), state)
	}}
	inputs, results := p.run(func(id int64) error {
		record := kgo.KeyStringRecord(strconv.FormatInt(id, 10), wordOf(id))
		record.Topic = "words"
		producer.Produce(t.Context(), record, func(_ *kgo.Record, err error) {
			assert.True(t, err == nil || t.Context().Err() != nil, "input %d: %v", id, err)
		})
		return nil
	}, servers...)

	seen, counts := map[int64]bool{}, map[string]int{}
	for _, r := range results {
		var id int64
		var count int
		_, err := fmt.Sscan(string(r.Value), &id, &count)
		require.NoError(t, err)
		require.False(t, seen[id], "input %d was counted twice", id)
		require.Less(t, id, inputs)
		require.Equal(t, wordOf(id), string(r.Key))
		seen[id] = true
		counts[wordOf(id)]++
		require.Equal(t, counts[wordOf(id)], count, "the count of %s at input %d", r.Key, id)
	}
	require.Len(t, seen, int(inputs))

	topics, err := observer.ListTopics(patience(t))
	require.NoError(t, err)
	assert.Regexp(t, `counter-\S+-changelog counter-\S+-repartition`, strings.Join(topics.Names(), " "))
}
