package logs

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// format rises when an older release could not use what is stored.
const format = 1

// The keys of the catalog's table, whose values are JSON.
const (
	clusterKey       = "cluster"
	topicPrefix      = "topic/"      // and its name
	checkpointPrefix = "checkpoint/" // and its log's name
)

func checkpointKey(log string) []byte { return []byte(checkpointPrefix + log) }

type storedCluster struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Opens  int64  `json:"opens"` // sets each process's producer ids apart
}

type storedTopic struct {
	Name     string            `json:"name"`
	ID       [16]byte          `json:"id"`
	Configs  map[string]string `json:"configs,omitempty"`
	Replicas [][]int32         `json:"replicas"`         // of each partition, its leader first
	Epochs   map[int][]int64   `json:"epochs,omitempty"` // the epochStarts of those whose leader has moved
}

func encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// A topic never changes. A new one takes its place, and its partitions.
type topic struct {
	storedTopic
	partitions []*partition
}

// A catalog holds the topics. A change shows as soon as the writer has accepted it, which is safe since
// a new partition's first chunk cannot count as stored before the change that made it.
type catalog struct {
	e       *Endpoint
	table   *table
	cluster storedCluster

	mu             sync.RWMutex // taken before any partition's
	byName         map[string]*topic
	byID           map[[16]byte]*topic
	partitionCount int
	revision       int64 // counts changes to the topics
	groupConfigs   map[string]map[string]string
}

// load reads the catalog and the ends of the partitions, and has the store's other logs deleted.
func (c *catalog) load(ctx context.Context, logs []string) (err error) {
	c.table, err = loadTable(ctx, catalogLog, c.e.sweeper)
	if err != nil {
		return err
	}
	if err := c.loadCluster(logs); err != nil {
		return err
	}
	if err := c.loadGroupConfigs(); err != nil {
		return err
	}
	for key, e := range c.table.live {
		if strings.HasPrefix(key, topicPrefix) {
			if err := c.loadTopic(e.Value); err != nil {
				return fmt.Errorf("the stored %s: %w", key, err)
			}
		}
	}
	unclaimed := map[string]bool{}
	for _, name := range logs {
		unclaimed[name] = partitionLog.MatchString(name)
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelCalls)
	for _, p := range c.partitions() {
		exists := unclaimed[p.name]
		delete(unclaimed, p.name)
		reads.Go(func() error { return c.loadPartition(ctx, p, exists) })
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for name, ours := range unclaimed {
		if !ours {
			continue
		}
		if err := c.discard(name); err != nil {
			return err
		}
	}
	c.cluster.Opens++
	_, err = c.table.put([]journal.Record{{Key: []byte(clusterKey), Value: encode(c.cluster)}})
	return err
}

// discard deletes a log that belongs to no partition. If its topic exists, the log landed without the
// change that added its partition. That may be added again, under the same name, so it cannot wait.
func (c *catalog) discard(log string) error {
	digits, _, _ := strings.Cut(log, "-")
	id, _ := hex.DecodeString(digits) // the name matches partitionLog
	if c.byID[[16]byte(id)] != nil {
		return c.e.writer.delete(log)
	}
	c.e.sweeper.free(log, wholeLog)
	return nil
}

func (c *catalog) loadCluster(logs []string) error {
	stored, exists := c.table.live[clusterKey]
	if !exists {
		if slices.ContainsFunc(logs, partitionLog.MatchString) { // they would be deleted as belonging to no topic
			return fmt.Errorf("the store has partitions, but has lost the log %q that says whose they are", catalogLog)
		}
		c.cluster = storedCluster{Format: format, ID: topicconfig.FormatID(topicconfig.NewID())}
		return nil
	}
	if err := json.Unmarshal(stored.Value, &c.cluster); err != nil {
		return fmt.Errorf("the stored %s: %w", clusterKey, err)
	}
	if c.cluster.Format != format {
		return fmt.Errorf("the store is in format %d, and this release knows only %d", c.cluster.Format, format)
	}
	return nil
}

func (c *catalog) loadTopic(encoded []byte) error {
	var stored storedTopic
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return err
	}
	if other := c.byID[stored.ID]; other != nil {
		return fmt.Errorf("it has the id of topic %q", other.Name)
	}
	if err := topicconfig.CheckPartitionCount(len(stored.Replicas)); err != nil {
		return err
	}
	for index, replicas := range stored.Replicas {
		if len(replicas) == 0 {
			return fmt.Errorf("its partition %d has no replicas", index)
		}
		if node := slices.Max(replicas); int(node) >= c.e.opts.Nodes {
			return fmt.Errorf("it has a replica on node %d, and Options.Nodes is %d", node, c.e.opts.Nodes)
		}
	}
	config, err := topicconfig.Parse(stored.Configs, c.e.opts.TopicDefaults)
	if err == nil {
		c.install(stored, &config)
	}
	return err
}

func (c *catalog) loadPartition(ctx context.Context, p *partition, exists bool) error {
	if stored, found := c.table.live[string(checkpointKey(p.name))]; found {
		if err := p.history.load(stored.Value); err != nil {
			return fmt.Errorf("the checkpoint of log %s: %w", p.name, err)
		}
	}
	if exists {
		if err := p.catchUp(ctx); err != nil {
			return err
		}
		if p.history.Start > 0 { // the last owner may have stopped before the trim
			c.e.sweeper.free(p.name, p.history.Start)
		}
	}
	p.start.Store(p.history.Start)
	p.durable.Store(p.history.End)
	return nil
}

// install puts a topic in place, and tells its partitions. It needs mu.
func (c *catalog) install(stored storedTopic, config *topicconfig.Config) {
	t := &topic{storedTopic: stored}
	if old := c.byID[t.ID]; old != nil {
		t.partitions = slices.Clip(old.partitions)
	}
	for len(t.partitions) < len(t.Replicas) {
		t.partitions = append(t.partitions, c.e.newPartition(t.ID, len(t.partitions)))
		c.partitionCount++
	}
	for i, p := range t.partitions {
		p.mu.Lock()
		p.config = config
		p.leader, p.epochStarts = t.Replicas[i][0], t.Epochs[i]
		p.mu.Unlock()
	}
	c.byName[t.Name], c.byID[t.ID] = t, t
	c.revision++
}

func (c *catalog) putCheckpoint(p *partition, encoded []byte) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if p.deleted { // it changes only under both locks
		return nil
	}
	_, err := c.table.put([]journal.Record{{Key: checkpointKey(p.name), Value: encoded}})
	return err
}

func (c *catalog) named(name string) *topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byName[name]
}

func (c *catalog) withID(id [16]byte) *topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byID[id]
}

func (c *catalog) sorted() []*topic {
	c.mu.RLock()
	topics := slices.Collect(maps.Values(c.byID))
	c.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

func (c *catalog) partitions() (all []*partition) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, t := range c.byID {
		all = append(all, t.partitions...)
	}
	return all
}

// Named implements groups.Topics.
func (c *catalog) Named(name string) (id [16]byte, partitions int) {
	if t := c.named(name); t != nil {
		return t.ID, len(t.partitions)
	}
	return id, 0
}

// NameOf implements groups.Topics.
func (c *catalog) NameOf(id [16]byte) (name string, known bool) {
	if t := c.withID(id); t != nil {
		return t.Name, true
	}
	return "", false
}

// Names implements groups.Topics.
func (c *catalog) Names() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.byName))
}

// Revision implements groups.Topics.
func (c *catalog) Revision() int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.revision
}
