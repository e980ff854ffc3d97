package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/durable"
)

const highWatermarksName = "high-watermarks.json"

// A LogName is where a partition's files are, within the data directory. It
// starts with the topic's id, so a topic never inherits the records of a
// deleted one of the same name.
type LogName string

// NameLog returns the name of a partition's log.
func NameLog(topicID [16]byte, topic string, partition int32) LogName {
	return LogName(fmt.Sprintf("%x/%s-%d", topicID, topic, partition))
}

// LogPath returns the directory of a log, which need not exist.
func (d *Dir) LogPath(name LogName) string { return filepath.Join(d.path, logsName, string(name)) }

// Logs lists the logs that have a directory.
func (d *Dir) Logs() ([]LogName, error) {
	paths, err := fs.Glob(os.DirFS(d.LogPath("")), "*/*")
	names := make([]LogName, len(paths))
	for i, path := range paths {
		names[i] = LogName(path)
	}
	return names, err
}

// Discard moves a log to the trash, which is quick however large it is.
func (d *Dir) Discard(name LogName) error {
	err := os.Rename(d.LogPath(name), filepath.Join(d.path, trashName, rand.Text()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// RemoveTopic removes the directory that held a deleted topic's logs, if all have been discarded.
func (d *Dir) RemoveTopic(topicID [16]byte) {
	_ = os.Remove(d.LogPath(LogName(fmt.Sprintf("%x", topicID)))) // an empty directory left behind does no harm
}

// EmptyTrash unlinks the files of discarded logs.
func (d *Dir) EmptyTrash() error {
	entries, err := os.ReadDir(filepath.Join(d.path, trashName))
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.path, trashName, entry.Name())))
	}
	return err
}

// HighWatermarks returns what SaveHighWatermarks last stored.
func (d *Dir) HighWatermarks() (map[LogName]int64, error) {
	marks, err := durable.ReadJSON[map[LogName]int64](filepath.Join(d.path, highWatermarksName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return marks, err
}

// SaveHighWatermarks replaces the stored high watermarks.
func (d *Dir) SaveHighWatermarks(marks map[LogName]int64) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	return durable.WriteFile(filepath.Join(d.path, highWatermarksName), durable.Encode(marks))
}
