package datadir_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/internal/seeded"
)

func open(t *testing.T, path string) *datadir.Dir {
	d, err := datadir.Open(path, 1)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func tree(t *testing.T, root string) (paths []string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, _ os.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func TestWhatSurvivesARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	d := open(t, path)
	assert.Empty(t, d.ClusterID())
	assert.DirExists(t, d.MetadataPath())
	marks := map[datadir.LogName]datadir.Watermark{datadir.NameLog([16]byte{1}, "orders", 2): {Offset: 5, Epoch: -1}}
	require.NoError(t, d.SetClusterID("ours"))
	require.NoError(t, d.SaveHighWatermarks(marks))
	require.NoError(t, d.MarkClean())
	require.NoError(t, d.Close())

	d = open(t, path)
	assert.True(t, d.WasClean())
	require.NoError(t, d.SetClusterID("ours"))
	require.ErrorContains(t, d.SetClusterID("theirs"), "belongs to cluster ours")
	loaded, err := d.HighWatermarks()
	require.NoError(t, err)
	assert.Equal(t, marks, loaded)
	require.NoError(t, d.Close())
	assert.False(t, open(t, path).WasClean())
}

func TestDiscardedLogsLeaveNoTrace(t *testing.T) {
	path, id := t.TempDir(), [16]byte{1}
	d := open(t, path)
	before := tree(t, path)
	name := datadir.NameLog(id, strings.Repeat("n", 249), 9999)
	write(t, filepath.Join(d.LogPath(name), "0.log"), "records")
	stored, err := d.Logs()
	require.NoError(t, err)
	assert.Equal(t, []datadir.LogName{name}, stored)

	require.NoError(t, d.Discard(name))
	require.NoError(t, d.Discard(datadir.NameLog(id, "never-written", 0)))
	d.RemoveTopic(id)
	require.NoError(t, d.EmptyTrash())
	assert.Equal(t, before, tree(t, path))
}

func TestOneBrokerAtATime(t *testing.T) {
	path := t.TempDir()
	d := open(t, path)
	_, err := datadir.Open(path, 1)
	require.ErrorContains(t, err, "in use by another broker")
	require.NoError(t, d.Close())
	_, err = datadir.Open(path, 5)
	require.ErrorContains(t, err, "belongs to node 1, not node 5")
	assert.Equal(t, d.ID(), open(t, path).ID())
}

func TestForeignDirectoriesAreRefusedUntouched(t *testing.T) {
	for reason, file := range map[string][2]string{
		"format is version 3":    {"sluice.json", `{"value": "now a string", "format_version": 3}`},
		"sluice.json is damaged": {"sluice.json", `{"format_version": 1, "crc32": 1, "value": {"node_id": 1}}`},
		"no format version":      {"sluice.json", `{}`},
		"it has no format":       {"sluice.json", `version=1`},
		"not Sluice's":           {"orders-0/00000000000000000000.log", "someone's records"},
	} {
		path := t.TempDir()
		write(t, filepath.Join(path, file[0]), file[1])
		write(t, filepath.Join(path, ".kafka_cleanshutdown"), "")
		before := tree(t, path)
		_, err := datadir.Open(path, 1)
		require.ErrorContains(t, err, reason)
		assert.Equal(t, before, tree(t, path))
	}
}

func TestDamagedFilesAreNeverBelieved(t *testing.T) {
	path, marks := seeded.QuickDir(t), map[datadir.LogName]datadir.Watermark{"a/orders-0": {Offset: 1234567}, "a/orders-1": {Offset: 89, Epoch: 4}}
	original := open(t, path)
	require.NoError(t, original.Reach(2))
	require.NoError(t, original.SetClusterID("ours"))
	require.NoError(t, original.SaveHighWatermarks(marks))
	require.NoError(t, original.Close())
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{"high-watermarks.json", "sluice.json"} {
		whole, err := os.ReadFile(filepath.Join(path, name))
		require.NoError(t, err)
		for range 500 {
			write(t, filepath.Join(path, name), string(seeded.DamageWith(random, whole)))
			d, err := datadir.Open(path, 1)
			if err != nil {
				require.Regexp(t, name+" is damaged|use a newer broker", err.Error())
				continue
			}
			require.Equal(t, []string{"ours", original.ID()}, []string{d.ClusterID(), d.ID()})
			if got, err := d.HighWatermarks(); err == nil {
				require.Equal(t, marks, got)
			} else {
				require.ErrorContains(t, err, "high-watermarks.json is damaged")
				require.Empty(t, got)
			}
			require.NoError(t, d.Close())
		}
	}
}

// The control plane's one worker asks for it on every call.
func TestTheClusterIDDoesNotWaitForTheDisk(t *testing.T) {
	path := t.TempDir()
	d, scratch := open(t, path), filepath.Join(path, ".writing")
	require.NoError(t, d.SetClusterID("ours"))
	require.NoError(t, syscall.Mkfifo(scratch, 0o644))
	saved := make(chan error)
	go func() {
		saved <- d.SaveHighWatermarks(map[datadir.LogName]datadir.Watermark{datadir.LogName(make([]byte, 1<<20)): {Offset: 1}})
	}()
	disk, err := os.Open(scratch) // the write has begun, and cannot end until this is read
	require.NoError(t, err)
	defer disk.Close()

	assert.Equal(t, "ours", d.ClusterID())
	_, err = io.Copy(io.Discard, disk)
	require.NoError(t, err)
	t.Log(<-saved) // a pipe cannot be synced
}
