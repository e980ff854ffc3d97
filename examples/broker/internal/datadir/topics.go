package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/topic"
)

// MaxPartitions is the most that a broker holds, over all its topics.
const MaxPartitions = 20_000

const (
	topicsName  = "topics"
	topicSuffix = ".json"
)

// A Topic is a stored topic. Its fields never change.
type Topic struct {
	topic.Spec
	ID     topic.ID     `json:"id"`
	Config topic.Config `json:"-"`

	logs []*commitlog.Log
}

// Log returns a partition's log, or nil if there is no such partition.
func (t *Topic) Log(partition int32) *commitlog.Log {
	if partition < 0 || partition >= t.Partitions {
		return nil
	}
	return t.logs[partition]
}

// Topic returns the topic with this name, or nil.
func (d *Dir) Topic(name string) *Topic {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.byName[name]
}

// TopicByID returns the topic with this id, or nil.
func (d *Dir) TopicByID(id topic.ID) *Topic {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.byID[id]
}

// Topics returns every topic, in name order.
func (d *Dir) Topics() []*Topic {
	d.mu.RLock()
	topics := slices.Collect(maps.Values(d.byName))
	d.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// CheckCreate returns the refusal that Create would, and changes nothing.
func (d *Dir) CheckCreate(spec topic.Spec) error {
	d.createMu.Lock()
	defer d.createMu.Unlock()
	_, err := d.admit(spec)
	return err
}

// Create adds a topic. That is one atomic file write, so after a crash the
// topic exists in full or not at all.
func (d *Dir) Create(spec topic.Spec) (*Topic, error) {
	d.createMu.Lock()
	defer d.createMu.Unlock()
	config, err := d.admit(spec)
	if err != nil {
		return nil, err
	}
	t := &Topic{Spec: spec, ID: topic.NewID(), Config: config}
	if err := d.openLogs([]*Topic{t}, false); err != nil {
		return nil, err
	}
	if err := writeJSON(d.topicPath(t.Name), *t); err != nil {
		// If only the last flush failed, the file would block a second attempt.
		_ = os.Remove(d.topicPath(t.Name))
		return nil, err
	}
	d.publish(t)
	d.logger.Info("created a topic", "topic", t.Name, "id", t.ID, "partitions", t.Partitions)
	return t, nil
}

func (d *Dir) admit(spec topic.Spec) (topic.Config, error) {
	config, err := spec.Validate(d.defaults)
	if err != nil {
		return config, err
	}
	// Asking the file system also catches names that differ only in case, on
	// systems where they would share a directory.
	_, statErr := os.Lstat(d.topicPath(spec.Name))
	switch {
	case d.closed:
		return config, errors.New("the data directory is closed")
	case statErr == nil || d.Topic(spec.Name) != nil:
		return config, reject.With(kerr.TopicAlreadyExists, "topic %q already exists", spec.Name)
	case d.partitions+spec.Partitions > MaxPartitions:
		return config, reject.With(kerr.PolicyViolation, "the broker has %d partitions, and %d more would pass its limit of %d",
			d.partitions, spec.Partitions, MaxPartitions)
	}
	return config, nil
}

func (d *Dir) topicPath(name string) string {
	return filepath.Join(d.path, topicsName, name+topicSuffix)
}

func (d *Dir) publish(t *Topic) {
	d.partitions += t.Partitions
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byName[t.Name], d.byID[t.ID] = t, t
}

func (d *Dir) loadTopics(cleanShutdown bool) error {
	entries, err := os.ReadDir(filepath.Join(d.path, topicsName))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, isTopic := strings.CutSuffix(entry.Name(), topicSuffix)
		if !isTopic {
			continue
		}
		t, path := new(Topic), d.topicPath(name)
		if err := readJSON(path, t); err != nil {
			return err
		}
		if t.Config, err = t.Validate(d.defaults); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if t.Name != name || t.ID == (topic.ID{}) || d.byID[t.ID] != nil {
			return fmt.Errorf("%s must name topic %q and give it an id of its own", path, name)
		}
		d.publish(t)
	}
	return d.openLogs(d.Topics(), cleanShutdown)
}

// openLogs needs no undoing after an error: a log holds no descriptor until it is used.
func (d *Dir) openLogs(topics []*Topic, cleanShutdown bool) error {
	var group errgroup.Group
	group.SetLimit(parallelLogs)
	for _, t := range topics {
		config := commitlog.Config{SegmentBytes: int32(t.Config.SegmentBytes), SegmentMillis: t.Config.SegmentMillis, Logger: d.logger}
		t.logs = make([]*commitlog.Log, t.Partitions)
		for i := range t.logs {
			group.Go(func() (err error) {
				t.logs[i], err = commitlog.Open(filepath.Join(d.path, fmt.Sprintf("%s-%d", t.Name, i)), config, cleanShutdown)
				return err
			})
		}
	}
	return group.Wait()
}
