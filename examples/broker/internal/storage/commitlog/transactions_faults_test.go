package commitlog

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

// extend writes the overlapping transactions of two producers of the older protocol, up to an offset.
func (all transcript) extend(t *testing.T, l *Log, end int) transcript {
	for i := len(all); i < end; i++ {
		e := entry{id: int64(i % 2), marker: i%5 == 4, commit: i%3 > 0}
		if e.marker {
			m := records.Marker{ProducerID: e.id, Commit: e.commit, Serial: int64(i)}
			_, err := l.AppendMarker(recordapi.Marker{Marker: m}, 7)
			require.NoError(t, err)
		} else {
			e.pair = fmt.Sprint(i, "=", strings.Repeat("v", 200))
			_, sequence := all.next(e.id)
			require.EqualValues(t, i, mustWrite(t, l, e.id, 0, sequence, e.pair))
		}
		all = append(all, e)
	}
	return all
}

func (all transcript) requireIn(t *testing.T, l *Log) {
	t.Helper()
	stable, want := all.visible(0)
	require.Equal(t, stable, l.LastStable(l.Bounds().End))
	require.Equal(t, want, consumeCommitted(t, l, l.Bounds().End))
	serials := map[int64]int64{}
	for offset, e := range all {
		if e.marker {
			serials[e.id] = int64(offset)
		}
	}
	for id := range int64(2) {
		require.Equal(t, serials[id], l.history.Producers[id].Serial)
	}
}

func TestTransactionsAreAsTheRecordsThatSurviveALossOfPower(t *testing.T) {
	useDevice(t, durable.Device)
	l := newPoweredLog(t, filepath.Join(seeded.QuickDir(t), "disk"))
	defer func() { l.kill() }()
	var written transcript
	var lost int
	for seed := range 12 {
		synced := len(written) + seed
		written = written.extend(t, l.Log, synced)
		require.NoError(t, l.Sync())
		written = written.extend(t, l.Log, synced+11)
		l.losePower(t, uint64(seed))
		end := int(l.Bounds().End)
		require.GreaterOrEqual(t, end, synced)
		lost += len(written) - end
		written = written[:end]
		written.requireIn(t, l.Log)
	}
	assert.Positive(t, lost)
}

func TestADamagedMarkerIsFoundAndCopiedAgain(t *testing.T) {
	leader, l := newLog(t, rollingAt(2000)), newLog(t, rollingAt(2000))
	written := transcript{}.extend(t, leader, 42)
	catchUp := func() {
		for more := true; more; {
			more = !follow(t, l, leader, 2000)
		}
	}
	catchUp()
	marker, err := l.Read(24, 1, true)
	require.NoError(t, err)
	marker.Release()
	require.NoError(t, l.Close())
	rewrite(t, marker.pinned.path(logSuffix), func(data []byte) []byte {
		data[marker.Position+marker.Length-2]++ // in its serial
		return data
	})

	config, goodBelow := l.config, int64(-1)
	config.OnTrouble = func(trouble Trouble) { goodBelow = trouble.GoodBelow }
	l = mustOpen(t, l.dir, config, true)
	require.ErrorIs(t, l.Scrub(func(int) error { return nil }), ErrDamaged)
	abandon(l)
	l = mustOpen(t, l.dir, config, false)
	defer abandon(l)
	require.NoError(t, l.Truncate(goodBelow))
	written[:goodBelow].requireIn(t, l)
	catchUp()
	written.requireIn(t, l)
}

// As in Kafka, it cannot tell this batch from one that has overtaken a transaction's first.
func TestAReplicaThatNeverSawATransactionRefusesItsNextBatchAndTakesItsAbort(t *testing.T) {
	leader, l := newLog(t, rollingAt(2000)), newLog(t, rollingAt(2000))
	mustWrite(t, leader, 1, 0, 0, "a=deleted")
	require.NoError(t, leader.DeleteBefore(1))
	follow(t, l, leader, 2000)
	write := func(epoch int16, sequence int32) error {
		verified := &producers.Verified{LeaderEpoch: 7, End: l.Bounds().End, Implicit: true}
		_, err := l.AppendVerified(batchtest.InTransaction(t, 1, epoch, sequence, "v"), 7, verified)
		return err
	}
	require.ErrorIs(t, write(0, 1), kerr.OutOfOrderSequenceNumber)
	mustEnd(t, l, 1, 1, false)
	require.NoError(t, write(1, 0))
	mustEnd(t, l, 1, 2, true)
	assert.Len(t, consumeCommitted(t, l, l.Bounds().End), 1)
}
