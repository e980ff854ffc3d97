package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// Each directory in testdata/formats was written by a release, and must open for ever. Never remake one.
const storedFormats = "testdata/formats"

var recordFormat = flag.String("record-format", "", "write testdata/formats/VERSION with this build, if it does not exist")

// The process that wrote a directory is fenced, its ACLs are not enforced here, and a transaction that has timed
// out may be aborted before the groups are loaded.
var expectedWarnings = regexp.MustCompile(
	`level=WARN msg="(fenced brokers|the cluster has ACLs, but|a transaction's marker was not written)`)

var storedCodecs = []records.Codec{records.None, records.Gzip, records.Snappy, records.LZ4, records.Zstd}

// produceStored sends the nth batch of producer 0, and returns its offset.
func produceStored(t *testing.T, client *kgo.Client, n int) (int64, error) {
	b := batchtest.New(t, storedCodecs[n%len(storedCodecs)], batchtest.Records(int64(1000*(n+1)), fmt.Sprint("batch ", n), "second"))
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = 0, 0, int32(2*n)
	resp, err := (&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "events", TopicID: storedTopic(t, client).ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Encode(b)}},
	}}}).RequestWith(patience(t), client.Broker(1))
	require.NoError(t, err)
	return resp.Topics[0].Partitions[0].BaseOffset, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func storedTopic(t *testing.T, client *kgo.Client) kadm.TopicDetail {
	topics, err := kadm.NewClient(client).ListTopics(patience(t), "events")
	require.NoError(t, err)
	return topics["events"]
}

func newProducerID(t *testing.T, client *kgo.Client) int64 {
	resp, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(patience(t), client)
	require.NoError(t, err)
	require.Zero(t, resp.ErrorCode)
	return resp.ProducerID
}

// storeFirstFormat leaves what the first release could store.
func storeFirstFormat(t *testing.T, addr string) {
	client, ctx := connect(t, addr), patience(t)
	admin := kadm.NewClient(client)
	_, err := admin.CreateTopic(ctx, 2, 1, map[string]*string{"retention.ms": new("-1"), "segment.ms": new("1500")}, "events")
	require.NoError(t, err)
	require.Zero(t, newProducerID(t, client))
	for n := range storedCodecs {
		_, err := produceStored(t, client, n)
		require.NoError(t, err)
	}
	member := connect(t, addr, inGroup("readers", kgo.InstanceID("reader-1"), kgo.SessionTimeout(30*time.Minute))...)
	consume(t, member, 5)
	member.Close() // a static member stays in its group
	deleted, err := admin.DeleteRecords(ctx, kadm.Offsets{"events": {0: {Topic: "events", At: 1}}})
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
}

// recordStoredFormat keeps node 1's directory. The other nodes only come and go.
func recordStoredFormat(t *testing.T, dir string) {
	require.NoDirExists(t, dir)
	config := oneAndSpares(t, inSnapshot.visitor, inLog.visitor)
	config.Settings = []string{
		withAuthorizer, "super.users=User:ANONYMOUS", "group.initial.rebalance.delay.ms=0",
		"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1",
	}
	c := clustertest.New(t, config)
	kept, usual := c.Node(1), c.Node(1).Flags
	kept.Flags = append(slices.Clip(usual), "--override", "metadata.snapshot.entries=4")
	kept.Start()
	kept.AwaitReady()
	awaitDynamicSettings(t, kept.Advertised)
	storeFirstFormat(t, kept.Advertised)
	storeTransactions(t, c)
	inSnapshot.store(t, c)
	c.Await(func() error { // each change brings the next snapshot nearer
		require.NoError(t, kept.SetConfig("events", "flush.ms", "987654321"))
		snapshots, _ := filepath.Glob(filepath.Join(kept.Dir, "metadata", "snapshots", "*[0-9]", "state.bin"))
		for _, path := range snapshots {
			if state, _ := os.ReadFile(path); strings.Contains(string(state), "987654321") {
				return nil
			}
		}
		return errors.New("no snapshot has the last change")
	})
	kept.Stop()

	kept.Flags = usual
	kept.Start()
	kept.AwaitReady()
	c.CreateTopic("after-the-snapshot", [][]int32{{1}})
	inLog.store(t, c)
	leaveTransactionsOpen(t, c)
	kept.Stop()
	require.NoError(t, os.CopyFS(dir, os.DirFS(kept.Dir)))
}

func openStored(t *testing.T, version string, flags ...string) *process {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(storedFormats, version))))
	return start(t, dir, flags...)
}

func TestRecordStoredFormat(t *testing.T) {
	if *recordFormat == "" {
		t.Skip("it runs with -record-format")
	}
	recordStoredFormat(t, filepath.Join(storedFormats, *recordFormat))
}

func TestEveryStoredFormatOpensWhole(t *testing.T) {
	t.Parallel()
	versions, err := os.ReadDir(storedFormats)
	require.NoError(t, err)
	require.NotEmpty(t, versions)
	for _, version := range versions {
		t.Run(version.Name(), func(t *testing.T) {
			p := openStored(t, version.Name())
			client, ctx := connect(t, p.data), patience(t)
			admin := kadm.NewClient(client)

			topics, err := admin.ListTopics(ctx)
			require.NoError(t, err)
			assert.Subset(t, topics.Names(), []string{"after-the-snapshot", "events"})
			assert.Len(t, topics["events"].Partitions, 2)
			configs, err := admin.DescribeTopicConfigs(ctx, "events")
			require.NoError(t, err)
			assert.Equal(t, "1500", valuesOf(configs[0].Configs)["segment.ms"])

			var values []string
			for reader := connect(t, p.data, kgo.ConsumeTopics("events")); len(values) < 9; require.NoError(t, ctx.Err()) {
				reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
			}
			assert.Equal(t, []string{"second", "batch 1", "second", "batch 2", "second", "batch 3", "second", "batch 4", "second"}, values)
			byTime, err := admin.ListOffsetsAfterMilli(ctx, 2500, "events")
			require.NoError(t, err)
			assert.EqualValues(t, 4, byTime["events"][0].Offset)

			offsets, err := admin.FetchOffsets(ctx, "readers")
			require.NoError(t, err)
			assert.EqualValues(t, 5, offsets["events"][0].At)
			groups, err := admin.DescribeGroups(ctx, "readers")
			require.NoError(t, err)
			require.Len(t, groups["readers"].Members, 1)
			assert.Equal(t, "reader-1", *groups["readers"].Members[0].InstanceID)

			offset, err := produceStored(t, client, 3)
			require.NoError(t, err)
			assert.EqualValues(t, 6, offset, "a repeated batch is recognised")
			_, err = produceStored(t, client, 6)
			require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
			offset, err = produceStored(t, client, 5)
			require.NoError(t, err)
			assert.EqualValues(t, 10, offset)
			assert.Positive(t, newProducerID(t, client), "no id is given out twice")

			require.NoError(t, p.stop(t, syscall.SIGTERM))
			log := expectedWarnings.ReplaceAllString(p.log.String(), "")
			assert.NotRegexp(t, "level=(WARN|ERROR)", log, "nothing had to be repaired")
		})
	}
}

func valuesOf(configs []kadm.Config) map[string]string {
	values := map[string]string{}
	for _, c := range configs {
		values[c.Key] = c.MaybeValue()
	}
	return values
}
