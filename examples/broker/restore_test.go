package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func writeValues(t *testing.T, p *process, topic string, values ...string) {
	client := connect(t, p.data, kgo.DefaultProduceTopic(topic), kgo.AllowAutoTopicCreation())
	for _, value := range values {
		require.NoError(t, client.ProduceSync(patience(t), kgo.StringRecord(value)).FirstErr())
	}
	client.Close()
}

func readValues(t *testing.T, p *process, topic string) (values []string) {
	reader, ctx := connect(t, p.data, kgo.ConsumeTopics(topic)), patience(t)
	defer reader.Close()
	ends, err := kadm.NewClient(reader).ListEndOffsets(ctx, topic)
	require.NoError(t, err)
	require.NoError(t, ends.Error())
	for int64(len(values)) < ends[topic][0].Offset {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
		require.NoError(t, ctx.Err())
	}
	return values
}

// backUpMetadata copies metadata/ of a broker that is down.
func backUpMetadata(t *testing.T, dir string) (restore func()) {
	metadata, backup := filepath.Join(dir, "metadata"), t.TempDir()
	require.NoError(t, os.CopyFS(backup, os.DirFS(metadata)))
	return func() {
		require.NoError(t, os.RemoveAll(metadata))
		require.NoError(t, os.CopyFS(metadata, os.DirFS(backup)))
	}
}

const olderThanLogs = "metadata is older than this node's logs"

func TestMetadataThatWasPutBackIsRefusedUntilTheOperatorAcceptsIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := start(t, dir)
	writeValues(t, p, "old", "1")
	require.NoError(t, p.stop(t, syscall.SIGTERM))
	restore := backUpMetadata(t, dir)
	for _, value := range []string{"2", "3"} {
		p = start(t, dir)
		writeValues(t, p, "old", value)
		p.kill(t)
	}
	p = start(t, dir)
	writeValues(t, p, "new", "only here")
	lastProducer := newProducerID(t, connect(t, p.data))
	p.kill(t)
	restore()

	logs := filesUnder(t, filepath.Join(dir, "logs"))
	for range 3 { // the controller's own log grows with each try
		requireRefusal(t, olderThanLogs, dir)
	}
	require.Equal(t, logs, filesUnder(t, filepath.Join(dir, "logs")))

	p = start(t, dir, "--override", "metadata.accept.older=true")
	assert.Greater(t, newProducerID(t, connect(t, p.data)), lastProducer)
	writeValues(t, p, "old", "4")
	p.kill(t)
	kept, err := filepath.Glob(filepath.Join(dir, "aside", "*-new-0", "*.log"))
	require.NoError(t, err)
	require.Len(t, kept, 1)
	segment, err := os.ReadFile(kept[0])
	require.NoError(t, err)
	assert.Contains(t, string(segment), "only here")

	p = start(t, dir)
	assert.Equal(t, []string{"1", "2", "3", "4"}, readValues(t, p, "old"))

	writeValues(t, p, "new", "makes the directory")
	require.NoError(t, p.stop(t, syscall.SIGTERM))
	made, err := filepath.Glob(filepath.Join(dir, "logs", "*", "new-0"))
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(made[0]))
	require.NoError(t, os.Rename(filepath.Dir(kept[0]), made[0]))
	p = start(t, dir)
	writeValues(t, p, "new", "and again")
	assert.Equal(t, []string{"only here", "and again"}, readValues(t, p, "new"))
}

// A directory of the first format has no record of its last run, so its logs' epochs must tell.
func TestOlderMetadataIsRefusedInTheFirstFormatToo(t *testing.T) {
	t.Parallel()
	dir, held := t.TempDir(), []string{"--override", "feature.level.max=1"}
	p := start(t, dir, held...)
	writeValues(t, p, "old", "1")
	p.kill(t)
	restore := backUpMetadata(t, dir)
	for _, value := range []string{"2", "3"} {
		p = start(t, dir, held...)
		writeValues(t, p, "old", value)
		p.kill(t)
	}
	assert.NoFileExists(t, filepath.Join(dir, "run.json"))
	restore()
	requireRefusal(t, olderThanLogs, dir, held...)
	requireRefusal(t, olderThanLogs, dir)
}

// Broker 1 is down while the others take the metadata further than it had got.
func TestMetadataThatWasPutBackIsRefusedAfterItHasMovedOn(t *testing.T) {
	t.Parallel()
	cluster := clustertest.New(t, oneController(t))
	s := &scenario{Cluster: cluster, t: t}
	s.restart(9, 1)
	s.Node(9).Stop()
	restore := s.Node(9).Backup("metadata")
	s.restart(9)
	s.CreateTopic("forgotten", [][]int32{{1}})
	s.stopInTurn(1, 9)
	restore()

	s.restart(9, 0)
	for i := range 10 {
		s.CreateTopic(fmt.Sprint("since-", i), [][]int32{{0}})
	}
	assert.Contains(t, s.Node(1).StartToFail(), olderThanLogs)
}
