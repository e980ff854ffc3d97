package commitlog

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

func mustWrite(t require.TestingT, l *Log, id int64, epoch int16, sequence int32, pair string) int64 {
	b := batchtest.Encode(keyed(t, records.None, 0, pair))
	b.SetTransaction(id, epoch, sequence)
	verified := &producers.Verified{LeaderEpoch: 7, End: l.Bounds().End, Serial: math.MaxInt64}
	offset, err := l.AppendVerified(b, 7, verified)
	require.NoError(t, err)
	return offset
}

func mustEnd(t require.TestingT, l *Log, id int64, epoch int16, commit bool) {
	_, err := l.AppendMarker(recordapi.Marker{Marker: records.Marker{ProducerID: id, ProducerEpoch: epoch, Commit: commit}}, 7)
	require.NoError(t, err)
}

// consumeCommitted reads as a read_committed client does, a few batches at a time.
func consumeCommitted(t require.TestingT, l *Log, highWatermark int64) (held []stored) {
	for from, stable := l.Bounds().Start, l.LastStable(highWatermark); from < stable; {
		s, err := l.ReadBelow(stable, from, 700, true)
		require.NoError(t, err)
		answer := kmsg.FetchResponseTopicPartition{RecordBatches: drain(t, s)}
		aborted, err := l.abortedIn(context.Background(), answer.RecordBatches, from, stable)
		require.NoError(t, err)
		for _, r := range aborted.Ranges {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: r.ProducerID, FirstOffset: r.First})
		}
		got, next := batchtest.Committed(t, &answer, from)
		require.Greater(t, next, from)
		for _, r := range got {
			held = append(held, stored{offset: r.Offset, key: string(r.Key), value: string(r.Value)})
		}
		from = next
	}
	return held
}

// An entry is what the model has at an offset: a record of a transaction, or a marker.
type entry struct {
	id             int64
	epoch          int16
	pair           string
	marker, commit bool
}

type transcript []entry

// next returns what a producer's next batch must say.
func (all transcript) next(id int64) (epoch int16, sequence int32) {
	for _, e := range all {
		if e.id == id && e.epoch != epoch {
			epoch, sequence = e.epoch, 0
		}
		if e.id == id && !e.marker {
			sequence++
		}
	}
	return epoch, sequence
}

// visible returns the last stable offset, and the committed records from start up to it.
func (all transcript) visible(start int64) (stable int64, held []stored) {
	for offset, e := range all {
		end := slices.IndexFunc(all[offset:], func(m entry) bool { return m.marker && m.id == e.id })
		if end < 0 {
			return max(int64(offset), start), held
		}
		if key, value, _ := strings.Cut(e.pair, "="); !e.marker && all[offset+end].commit && int64(offset) >= start {
			held = append(held, stored{offset: int64(offset), key: key, value: value})
		}
	}
	return int64(len(all)), held
}

func TestTransactionsAgreeWithAModel(t *testing.T) {
	root := seeded.QuickDir(t)
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, os.RemoveAll(filepath.Join(root, "topic")))
		config := rollingAt(rapid.SampledFrom([]int32{900, 9000}).Draw(t, "segment"))
		open := func(name string) *Log { return mustOpen(t, filepath.Join(root, "topic", name), config, false) }
		logs := [2]*Log{open("leader"), open("follower")}
		defer func() { abandon(logs[0]); abandon(logs[1]) }()
		var written transcript
		var committed int64
		var compacted, missedStart bool

		check := func(l *Log) {
			stable, want := written[:committed].visible(l.Bounds().Start)
			if l == logs[1] && missedStart && l.LastStable(committed) > stable { // it never saw the transaction begin
				return
			}
			require.Equal(t, stable, l.LastStable(committed))
			got := consumeCommitted(t, l, committed)
			if !compacted {
				require.Equal(t, want, got)
			}
			require.Subset(t, want, got)
			require.Equal(t, table(want), table(got))
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				for range rapid.IntRange(1, 20).Draw(t, "batches") {
					e := entry{id: rapid.Int64Range(0, 2).Draw(t, "producer"), marker: rapid.Bool().Draw(t, "marker")}
					epoch, sequence := written.next(e.id)
					if e.epoch = epoch; e.marker {
						e.epoch += int16(e.id % 2) // producer 1 has an epoch for each transaction
						e.commit = rapid.Bool().Draw(t, "commit")
						mustEnd(t, logs[0], e.id, e.epoch, e.commit)
					} else {
						e.pair = rapid.StringMatching(`[a-c]=(v|w{200})`).Draw(t, "pair")
						require.EqualValues(t, len(written), mustWrite(t, logs[0], e.id, epoch, sequence, e.pair))
					}
					written = append(written, e)
				}
			},
			"commit": func(t *rapid.T) {
				committed = max(committed, int64(len(written)-rapid.IntRange(0, 5).Draw(t, "behind")))
				logs[0].SetHighWatermark(committed)
			},
			"truncate": func(t *rapid.T) {
				written = written[:rapid.Int64Range(committed, int64(len(written))).Draw(t, "offset")]
				for _, l := range logs {
					require.NoError(t, l.Truncate(int64(len(written))))
				}
			},
			"compact": func(t *rapid.T) {
				rules := Compaction{TombstoneMillis: math.MaxInt32, MaxKeys: rapid.SampledFrom([]int{1, 100}).Draw(t, "keys")}
				if logs[1].Bounds().End >= committed { // or it could miss a marker, as in Kafka
					rules.TombstoneMillis = 0
				}
				l := logs[rapid.IntRange(0, 1).Draw(t, "log")]
				for range rapid.IntRange(1, 3).Draw(t, "passes") {
					l.sealer.Wait()
					done, err := l.Compact(t.Context(), rules, min(committed, l.Bounds().End), time.Now().Add(time.Second))
					require.NoError(t, err)
					compacted = compacted || done
				}
			},
			"delete": func(t *rapid.T) {
				start := logs[0].Bounds().Start + rapid.Int64Range(0, 10).Draw(t, "records")
				require.NoError(t, logs[0].DeleteBefore(min(start, committed)))
				keep := Retention{Millis: -1, Bytes: rapid.SampledFrom([]int64{-1, -1, 0}).Draw(t, "bytes")}
				_, err := logs[0].Expire(keep, committed, time.Now())
				require.NoError(t, err)
			},
			"follow": func(t *rapid.T) {
				missedStart = missedStart || logs[1].Bounds().End < logs[0].Bounds().Start
				for more := true; more; {
					more = !follow(t, logs[1], logs[0], 2000)
				}
				check(logs[1])
			},
			"restart": func(t *rapid.T) {
				i, clean := rapid.IntRange(0, 1).Draw(t, "log"), rapid.Bool().Draw(t, "clean")
				if clean {
					require.NoError(t, logs[i].Close())
				}
				abandon(logs[i])
				logs[i] = mustOpen(t, logs[i].dir, config, clean)
			},
			"": func(*rapid.T) { check(logs[0]) },
		})
	})
}

func markersIn(t *testing.T, l *Log) (offsets []int64) {
	require.NoError(t, l.each(t.Context(), 0, new(l.Bounds().End), func(b records.Batch, _ bool) error {
		if b.Control() {
			offsets = append(offsets, b.BaseOffset())
		}
		return nil
	}))
	return offsets
}

func TestAMarkerOutlastsItsRecordsByATombstonesTime(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	for i, pair := range []string{"a=replaced later", "a=aborted", "b=kept", "c=last"} {
		mustWrite(t, l, 1, 0, int32(i), pair)
		mustEnd(t, l, 1, 0, i != 1)
	}
	put(t, l, "d=plain")
	rules := Compaction{TombstoneMillis: 100_000, MaxKeys: 10}
	require.True(t, mustCompact(t, l, rules, 1_000_000))
	assert.Equal(t, []string{"a=replaced later", "b=kept", "c=last", "d=plain"}, pairsIn(t, l))
	put(t, l, "a=new")
	require.True(t, mustCompact(t, l, rules, 1_099_000))
	assert.Equal(t, []int64{1, 3, 5, 7}, markersIn(t, l))
	require.True(t, mustCompact(t, l, rules, 1_150_000))
	assert.Equal(t, []int64{1, 5, 7}, markersIn(t, l), "the first has had no records for too short a time")
	require.True(t, mustCompact(t, l, rules, 1_300_000))
	assert.Equal(t, []int64{5, 7}, markersIn(t, l))
	assert.Len(t, consumeCommitted(t, l, l.Bounds().End), 4, "the aborted one is no longer named")
}

func TestCompactionRemovesMoreAbortedTransactionsThanAreListed(t *testing.T) {
	l := newLog(t, rollingAt(30_000))
	put(t, l, "a=committed")
	for i := range int32(1100) {
		mustWrite(t, l, 1, 0, i, "a=aborted")
		mustEnd(t, l, 1, 0, false)
	}
	put(t, l)
	require.Positive(t, l.Aborted(0, math.MaxInt64).Unlisted)
	assert.Len(t, consumeCommitted(t, l, l.Bounds().End), 1)
	require.True(t, mustCompact(t, l, eager, 0))
	assert.Equal(t, []string{"a=committed"}, pairsIn(t, l))
}
