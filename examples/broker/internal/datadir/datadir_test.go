package datadir_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/batch/batchtest"
	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/examples/broker/internal/topic"
)

var quiet = slog.New(slog.DiscardHandler)

func open(t *testing.T, path string) *datadir.Dir {
	d, err := datadir.Open(path, 1, nil, quiet)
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

func TestTopicsSurviveARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	marker := filepath.Join(path, ".kafka_cleanshutdown")
	d := open(t, path)
	spec := topic.Spec{Name: strings.Repeat("n", topic.MaxNameBytes), Partitions: 3, Overrides: map[string]string{"segment.ms": "9"}}
	created, err := d.Create(spec)
	require.NoError(t, err)
	_, err = created.Log(2).Append(batchtest.Plain(t, 0, "a", "b"), 0)
	require.NoError(t, err)
	require.NoError(t, d.Close())
	assert.FileExists(t, marker)
	write(t, filepath.Join(path, "topics", ".writing"), `{"name": "half-writ`)

	again := open(t, path)
	assert.NoFileExists(t, marker)
	assert.Equal(t, d.ClusterID(), again.ClusterID())
	require.Len(t, again.Topics(), 1)
	loaded := again.TopicByID(created.ID)
	require.Same(t, again.Topic(spec.Name), loaded)
	assert.Equal(t, spec, loaded.Spec)
	assert.EqualValues(t, 9, loaded.Config.SegmentMillis)
	assert.EqualValues(t, 2, loaded.Log(2).Bounds().End)
	assert.Nil(t, loaded.Log(3))
	assert.Nil(t, loaded.Log(-1))
}

func TestOneBrokerAtATime(t *testing.T) {
	path := t.TempDir()
	d := open(t, path)
	_, err := datadir.Open(path, 1, nil, quiet)
	require.ErrorContains(t, err, "in use by another broker")
	require.NoError(t, d.Close())
	open(t, path)
}

func TestForeignDirectoriesAreRefusedUntouched(t *testing.T) {
	for reason, file := range map[string][2]string{
		"format is version 2": {"sluice.json", `{"node_id": "now a string", "format_version": 2}`},
		"belongs to node 5":   {"sluice.json", `{"format_version": 1, "cluster_id": "c", "node_id": 5}`},
		"no format version":   {"sluice.json", `{}`},
		"invalid character":   {"sluice.json", `version=1`},
		"not Sluice's":        {"orders-0/00000000000000000000.log", "someone's records"},
	} {
		path := t.TempDir()
		write(t, filepath.Join(path, file[0]), file[1])
		write(t, filepath.Join(path, ".kafka_cleanshutdown"), "")
		before := tree(t, path)
		_, err := datadir.Open(path, 1, nil, quiet)
		require.ErrorContains(t, err, reason)
		assert.Equal(t, before, tree(t, path))
	}
}

func TestBadTopicFilesAreNamed(t *testing.T) {
	const id = `"id": "AQEBAQEBAQEBAQEBAQEBAQ"`
	for _, text := range []string{
		`{"name": "../t", "partitions": 1, ` + id + `}`,
		`{"name": "other", "partitions": 1, ` + id + `}`,
		`{"name": "t", "partitions": 2000000000, ` + id + `}`,
		`{"name": "t", "partitions": 1, "id": "short"}`,
		`{"name": "t", "partitions": 1}`,
	} {
		path := t.TempDir()
		require.NoError(t, open(t, path).Close())
		write(t, filepath.Join(path, "topics", "t.json"), text)
		_, err := datadir.Open(path, 1, nil, quiet)
		assert.ErrorContains(t, err, "t.json", text)
	}
}

func TestRefusedTopicsLeaveNoTrace(t *testing.T) {
	root := t.TempDir()
	d := open(t, filepath.Join(root, "data"))
	for _, spec := range []topic.Spec{{Name: "a", Partitions: topic.MaxPartitions}, {Name: "b", Partitions: 1}} {
		_, err := d.Create(spec)
		require.NoError(t, err)
	}
	before := tree(t, root)
	for code, spec := range map[*kerr.Error]topic.Spec{
		kerr.InvalidTopicException: {Name: "../../escape", Partitions: 1},
		kerr.TopicAlreadyExists:    {Name: "a", Partitions: 1},
		kerr.InvalidPartitions:     {Name: "c", Partitions: topic.MaxPartitions + 1},
		kerr.PolicyViolation:       {Name: "c", Partitions: datadir.MaxPartitions - topic.MaxPartitions},
	} {
		require.ErrorIs(t, d.CheckCreate(spec), code)
		_, err := d.Create(spec)
		require.ErrorIs(t, err, code)
	}
	assert.Equal(t, before, tree(t, root))
}
