package datadir

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sluice/sluice/examples/broker/internal/storage/aside"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// A LogName is where a partition's files are, within the data directory. It
// starts with the topic's id, so a topic never inherits the records of a
// deleted one of the same name.
type LogName string

// NameLog returns the name of a partition's log.
func NameLog(topicID [16]byte, topic string, partition int32) LogName {
	return LogName(fmt.Sprintf("%x/%s-%d", topicID, topic, partition))
}

// Parse is the inverse of NameLog. What it cannot read is zero, which is no topic's id.
func (n LogName) Parse() (topicID [16]byte, partition int32) {
	digits, rest, _ := strings.Cut(string(n), "/")
	id, _ := hex.DecodeString(digits)
	index, err := strconv.ParseUint(rest[strings.LastIndex(rest, "-")+1:], 10, 31)
	if err != nil || len(id) != len(topicID) {
		return topicID, 0
	}
	return [16]byte(id), int32(index)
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

// AsidePath is the directory for records that have been set aside. It need not exist.
func (d *Dir) AsidePath() string { return filepath.Join(d.path, asideName) }

// SetAside moves a whole log there, and returns where it now is.
func (d *Dir) SetAside(name LogName) (string, error) {
	to, err := aside.Path(d.AsidePath(), filepath.Base(string(name)))
	if err != nil {
		return "", err
	}
	if err := os.Rename(d.LogPath(name), to); err != nil {
		return "", err
	}
	return to, errors.Join(durable.Sync(d.AsidePath()), durable.Sync(filepath.Dir(d.LogPath(name))))
}
