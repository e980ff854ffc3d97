package datadir_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

func bootAs(t *testing.T, id string) {
	before := datadir.BootID
	datadir.BootID = func() string { return id }
	t.Cleanup(func() { datadir.BootID = before })
}

func TestADirectoryKnowsHowItsLastProcessEnded(t *testing.T) {
	run := datadir.Run{BrokerEpoch: 7, Changes: 40, NextProducerID: 2000}
	for name, tc := range map[string]struct {
		clean bool
		boot  string
		copy  bool
		want  metadata.Stop
	}{
		"killed":                     {boot: "first", want: metadata.Killed},
		"rebooted":                   {boot: "second", want: metadata.Rebooted},
		"stopped, and then rebooted": {clean: true, boot: "second", want: metadata.Clean},
		"copied while it ran":        {boot: "first", copy: true, want: metadata.Copied},
	} {
		t.Run(name, func(t *testing.T) {
			bootAs(t, "first")
			path := t.TempDir()
			d := open(t, path)
			require.NoError(t, d.Reach(2))
			require.NoError(t, d.Record(datadir.Run{BrokerEpoch: 1 << 60}))
			require.NoError(t, d.Record(run))
			if tc.clean {
				require.NoError(t, d.MarkClean())
			}
			require.NoError(t, d.Close())
			if tc.copy {
				path = copyLater(t, path)
			}
			bootAs(t, tc.boot)
			assert.Equal(t, datadir.LastRun{Run: run, Stop: tc.want}, open(t, path).LastRun())
		})
	}
}

// copyLater repeats until the file system's coarse clock has moved on.
func copyLater(t *testing.T, from string) string {
	original, err := os.Stat(filepath.Join(from, "run.json"))
	require.NoError(t, err)
	for {
		to := t.TempDir()
		require.NoError(t, os.CopyFS(to, os.DirFS(from)))
		copied, err := os.Stat(filepath.Join(to, "sluice.json"))
		require.NoError(t, err)
		if copied.ModTime().After(original.ModTime()) {
			return to
		}
	}
}

// dyingDisk lets so many writes and syncs through, and then behaves as if the process had been killed.
type dyingDisk struct {
	durable.Disk
	left int
}

func (d *dyingDisk) WriteAt(file *os.File, data []byte, offset int64) (int, error) {
	if d.left--; d.left < 0 {
		return 0, os.ErrClosed
	}
	return d.Disk.WriteAt(file, data, offset)
}

func (d *dyingDisk) Sync(file *os.File) error {
	if d.left--; d.left < 0 {
		return os.ErrClosed
	}
	return d.Disk.Sync(file)
}

func TestTheMigrationSurvivesAKillAtEachStep(t *testing.T) {
	system := durable.Device
	defer func() { durable.Device = system }()
	marks := map[datadir.LogName]datadir.Watermark{"a/orders-0": {Offset: 5, Epoch: 3}}
	migrate := func(d *datadir.Dir) bool {
		return d.Reach(2) == nil && d.Record(datadir.Run{BrokerEpoch: 7}) == nil && d.SaveHighWatermarks(marks) == nil
	}
	for steps, finished := 0, false; !finished; steps++ {
		path := t.TempDir()
		d := open(t, path)
		require.NoError(t, d.SetClusterID("ours"))
		require.NoError(t, d.SaveHighWatermarks(marks))
		require.NoError(t, d.Record(datadir.Run{BrokerEpoch: 1}))
		offsets, err := durable.ReadJSON[map[string]int64](filepath.Join(path, "high-watermarks.json"))
		require.NoError(t, err, "format 1 is written as its release reads it")
		require.Equal(t, map[string]int64{"a/orders-0": 5}, offsets)
		require.NoFileExists(t, filepath.Join(path, "run.json"))

		durable.Device = &dyingDisk{system, steps}
		finished = migrate(d)
		durable.Device = system
		require.NoError(t, d.Close())

		reopened := open(t, path)
		require.Equal(t, []string{"ours", d.ID()}, []string{reopened.ClusterID(), reopened.ID()}, "after %d steps", steps)
		loaded, err := reopened.HighWatermarks()
		require.NoError(t, err)
		require.EqualValues(t, 5, loaded["a/orders-0"].Offset)
		require.True(t, migrate(reopened))
		require.NoError(t, reopened.Close())

		migrated := open(t, path)
		loaded, err = migrated.HighWatermarks()
		require.NoError(t, err)
		require.Equal(t, marks, loaded)
		require.Equal(t, 2, migrated.Level())
		require.EqualValues(t, 7, migrated.LastRun().BrokerEpoch)
	}
}
