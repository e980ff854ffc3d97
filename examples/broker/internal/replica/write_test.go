package replica

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/internal/batchtest"
)

// The tests that need sockets, and so most of this package's, are in package recordapi.

// loneBroker returns a Manager, and an image in which it leads two partitions that sync every write.
func loneBroker(t *testing.T) (*Manager, *metadata.Image) {
	dir, err := datadir.Open(t.TempDir(), 0)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	image := new(metadata.Image)
	for _, command := range []*metadata.Command{
		{Register: &metadata.Broker{Incarnation: "i", Directory: "d"}},
		{Unfence: &metadata.BrokerRef{Epoch: 1}},
		{CreateTopics: []metadata.NewTopic{{
			Name: "orders", ID: [16]byte{1}, Configs: map[string]string{"flush.messages": "1"}, Assignment: [][]int32{{0}, {0}},
		}}},
	} {
		image, _ = image.Apply(image.Version+1, command)
	}
	return NewManager(Options{Dir: dir, Logger: slog.New(slog.DiscardHandler)}), image
}

func TestWritesThatArriveDuringASyncShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, image := loneBroker(t)
		defer m.Close()
		require.NoError(t, m.Apply(image))
		p, err := m.Topic("orders").Partition(0)
		require.NoError(t, err)
		disk := make(chan error)
		p.flush.do = func() error {
			if err := <-disk; err != nil {
				return err
			}
			return p.log.Sync()
		}
		write := func() Write {
			w, err := p.Append(batchtest.Plain(t, 0, "x"), false)
			require.NoError(t, err)
			synctest.Wait()
			done, _ := w.Done()
			require.False(t, done)
			return w
		}
		finishSync := func(result error, covered ...Write) {
			disk <- result
			synctest.Wait()
			for _, w := range covered {
				done, err := w.Done()
				require.True(t, done)
				require.ErrorIs(t, err, result)
			}
		}

		var writes []Write
		for range 10 {
			writes = append(writes, write())
		}
		finishSync(nil, writes[0])
		finishSync(nil, writes...)
		assert.False(t, p.flush.running, "ten writes took two syncs")

		finishSync(syscall.EIO, write())
	})
}

func TestALogThatCannotBeOpenedCostsOnlyItsPartition(t *testing.T) {
	m, image := loneBroker(t)
	segment := filepath.Join(m.opts.Dir.LogPath(datadir.NameLog([16]byte{1}, "orders", 0)), "00000000000000000000.log")
	require.NoError(t, os.MkdirAll(segment, 0o755))
	require.NoError(t, m.Apply(image))

	_, err := m.Topic("orders").Partition(0)
	require.ErrorIs(t, err, syscall.EISDIR)
	p, err := m.Topic("orders").Partition(1)
	require.NoError(t, err)
	_, err = p.Append(batchtest.Plain(t, 0, "x"), true)
	require.NoError(t, err)
	require.ErrorIs(t, m.Close(), syscall.EISDIR, "so the next start checks the logs again")
	assert.DirExists(t, segment)
}

func TestWatchersHearOfEachLeadershipOnce(t *testing.T) {
	m, image := loneBroker(t)
	defer m.Close()
	var heard []string
	m.OnLeadership("orders", func(_ *Partition, index, epoch int32, leading bool) {
		if index == 0 {
			heard = append(heard, fmt.Sprint(epoch, leading))
		}
	})
	require.NoError(t, m.Apply(image))
	self := metadata.BrokerRef{Epoch: 1}
	for _, command := range []*metadata.Command{
		{AlterConfigs: []metadata.ConfigChange{{TopicID: [16]byte{1}, Values: map[string]*string{"segment.ms": new("1")}}}},
		{Fence: []metadata.BrokerRef{self}},
		{Unfence: &self},
		{DeleteTopics: [][16]byte{{1}}},
	} {
		image, _ = image.Apply(image.Version+1, command)
		require.NoError(t, m.Apply(image))
	}
	assert.Equal(t, []string{"0 true", "1 false", "2 true", "2 false"}, heard)
}

// A killed process leaves records in the page cache that no write is waiting for.
func TestANewLeaderFlushesWhatItInheritsBeforeShowingIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, image := loneBroker(t)
		defer m.Close()
		dir := m.opts.Dir.LogPath(datadir.NameLog([16]byte{1}, "orders", 0))
		require.NoError(t, os.MkdirAll(dir, 0o755))
		inherited := batchtest.Plain(t, 0, "x")
		inherited.Assign(0, 0)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "00000000000000000000.log"), inherited, 0o644))

		require.NoError(t, m.Apply(image))
		synctest.Wait()
		p, err := m.Topic("orders").Partition(0)
		require.NoError(t, err)
		assert.EqualValues(t, 1, p.log.Synced())
		assert.EqualValues(t, 1, p.HighWatermark())
	})
}
