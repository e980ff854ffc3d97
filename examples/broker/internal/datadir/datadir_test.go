package datadir_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/datadir"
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
	marks := map[datadir.LogName]int64{datadir.NameLog([16]byte{1}, "orders", 2): 5}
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
	open(t, path)
}

func TestForeignDirectoriesAreRefusedUntouched(t *testing.T) {
	for reason, file := range map[string][2]string{
		"format is version 1": {"sluice.json", `{"format_version": 1, "node_id": 1}`},
		"format is version 3": {"sluice.json", `{"node_id": "now a string", "format_version": 3}`},
		"belongs to node 5":   {"sluice.json", `{"format_version": 2, "cluster_id": "c", "node_id": 5}`},
		"no format version":   {"sluice.json", `{}`},
		"invalid character":   {"sluice.json", `version=1`},
		"not Sluice's":        {"orders-0/00000000000000000000.log", "someone's records"},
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
