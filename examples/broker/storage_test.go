package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

var cleanOften = []string{"--override", "log.cleaner.backoff.ms=5", "--override", "log.retention.check.interval.ms=5"}

func createTable(t *testing.T, addr string) {
	_, err := kadm.NewClient(connect(t, addr)).CreateTopic(patience(t), 1, 1, map[string]*string{
		"cleanup.policy": new("compact,delete"), "segment.ms": new("200"), "retention.ms": new("-1"), "min.cleanable.dirty.ratio": new("0"), "delete.retention.ms": new("0"),
	}, "table")
	require.NoError(t, err)
}

// change is the record that belongs at an offset of the table. Each seventh is a tombstone.
func change(offset int64) *kgo.Record {
	r := &kgo.Record{Topic: "table", Key: strconv.AppendInt(nil, offset*offset%1009, 10), Timestamp: time.UnixMilli(offset)}
	if offset%7 != 0 {
		r.Value = fmt.Appendf(nil, "change %100d", offset)
	}
	return r
}

func tableWriter(t *testing.T, addr string, codec records.Codec) *kgo.Client {
	return connect(t, addr, kgo.ProducerBatchMaxBytes(4096), kgo.ProducerBatchCompression(batchtest.Codecs[codec]))
}

// fillTable returns once the records have been compacted.
func fillTable(t *testing.T, addr, dir string) (end int64) {
	createTable(t, addr)
	for codec := range records.Zstd + 1 {
		var changes []*kgo.Record
		for range 500 {
			changes, end = append(changes, change(end)), end+1
		}
		require.NoError(t, tableWriter(t, addr, codec).ProduceSync(patience(t), changes...).FirstErr())
	}
	require.Eventually(t, func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "logs/*/table-0/checkpoint.json"))
		return len(found) > 0 && readTable(t, addr).records < 900
	}, time.Minute, 10*time.Millisecond)
	return end
}

type tableRead struct {
	end, records int64
	values       map[string]string
	err          error
}

// readTable requires each record to be the one that was written at its offset, and stops at the first error.
func readTable(t *testing.T, addr string) (got tableRead) {
	ctx, client := patience(t), connect(t, addr, kgo.ConsumeTopics("table"), kgo.FetchMaxWait(10*time.Millisecond), kgo.KeepRetryableFetchErrors())
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, "table")
	if got.err = cmp.Or(err, ends.Error()); got.err != nil {
		return got
	}
	got.end, got.values = ends["table"][0].Offset, map[string]string{}
	for next := int64(0); next < got.end && got.err == nil; {
		poll, cancel := context.WithTimeout(ctx, 10*time.Second) // a log that was cut may end with no record
		fetches := client.PollFetches(poll)
		cancel()
		got.err = fetches.Err()
		for r := range fetches.RecordsAll() {
			require.True(t, r.Offset >= next && sameContent(change(r.Offset), r), "offset %d", r.Offset)
			if next, got.records, got.values[string(r.Key)] = r.Offset+1, got.records+1, string(r.Value); r.Value == nil {
				delete(got.values, string(r.Key))
			}
		}
	}
	return got
}

func (got tableRead) requireComplete(t *testing.T) {
	require.NoError(t, got.err)
	want := map[string]string{}
	for offset := range got.end {
		r := change(offset)
		if want[string(r.Key)] = string(r.Value); r.Value == nil {
			delete(want, string(r.Key))
		}
	}
	require.Equal(t, want, got.values)
}

func rounds(quick, full int) int {
	if os.Getenv("SLUICE_FULL") != "" {
		return full
	}
	return quick
}

func TestKillsDuringCompactionLoseNoKeyAndReviveNone(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	broker := start(t, dir, cleanOften...)
	end := fillTable(t, broker.data, dir)
	for round := range rounds(2, 100) {
		ctx, stop := context.WithCancel(patience(t))
		client, enough := tableWriter(t, broker.data, records.Codec(round%5)), make(chan struct{})
		goal, acknowledged := end+1000+random.Int64N(5000), new(atomic.Int64)
		for offset := end; offset < goal+2000; offset++ {
			client.Produce(ctx, change(offset), func(r *kgo.Record, err error) {
				if err == nil {
					if acknowledged.Store(r.Offset + 1); r.Offset == goal {
						close(enough)
					}
				}
			})
		}
		<-enough
		broker.kill(t)
		stop()
		client.Close()

		broker = start(t, dir) // a reader that a pass overtook could miss a tombstone, since none is kept
		got := readTable(t, broker.data)
		got.requireComplete(t)
		require.GreaterOrEqual(t, got.end, acknowledged.Load())
		broker.kill(t)
		broker, end = start(t, dir, cleanOften...), got.end
	}
}

func filesUnder(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func TestADirectoryOfANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	broker := start(t, dir)
	createTable(t, broker.data)
	require.NoError(t, tableWriter(t, broker.data, records.None).ProduceSync(patience(t), change(0)).FirstErr())
	require.NoError(t, broker.stop(t, syscall.SIGTERM))
	files := filesUnder(t, dir)
	files["sluice.json"] = bytes.Replace(files["sluice.json"], []byte(`"format_version":2`), []byte(`"format_version":3`), 1)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sluice.json"), files["sluice.json"], 0o644))

	output, err := brokerCommand(t, dir).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "its format is version 3 and this broker reads up to 2")
	assert.Equal(t, files, filesUnder(t, dir))
}

// The packages that own the files try far more places. This shows what an operator and a client see.
func TestABrokerWithADamagedFileServesOnlyWhatIsWhole(t *testing.T) {
	if os.Getenv("SLUICE_FULL") == "" {
		t.Skip("it starts a hundred brokers; set SLUICE_FULL=1")
	}
	dir, random := seeded.QuickDir(t), rand.New(rand.NewPCG(1, 1))
	broker := start(t, dir, append(cleanOften, "--override", "metadata.snapshot.entries=2")...)
	end := fillTable(t, broker.data, dir)
	require.Eventually(t, func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "metadata/snapshots/*[0-9]/meta.json"))
		return len(found) > 0
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, broker.stop(t, syscall.SIGTERM))
	whole, outcomes := filesUnder(t, dir), map[string]int{}
	for _, name := range slices.Repeat(slices.Sorted(maps.Keys(whole)), 5) {
		require.NoError(t, os.RemoveAll(dir))
		for other, data := range whole {
			if other == name {
				data = seeded.DamageWith(random, data)
			}
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, other)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(dir, other), data, 0o644))
		}
		kind := strings.TrimLeft(filepath.Base(name), "0123456789")
		broker, started := tryStart(t, dir)
		if !started {
			require.Regexp(t, `is damaged|use a newer broker|made for the voters`, broker.log.String(), name)
			outcomes[kind+" refused"]++
			continue
		}
		got := readTable(t, broker.data)
		broker.kill(t)
		if got.err == nil && got.end == end {
			got.requireComplete(t)
			outcomes[kind+" whole"]++
			continue
		}
		require.Contains(t, []string{".log", "checkpoint.json"}, kind, got.err)
		require.Contains(t, broker.log.String(), filepath.Base(name))
		outcomes[kind+" partly served"]++
	}
	t.Log(outcomes)
}
