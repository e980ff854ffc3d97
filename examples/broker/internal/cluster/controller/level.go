package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// A Node is what a process says of itself with each Fetch. It stays out of the log, where a voter
// of an older release could not read it. Such a node says nothing, and so holds the level back.
type Node struct {
	ID int32
	// BrokerEpoch is 0 on a node that is only a voter.
	BrokerEpoch int64
	// Level is the highest feature level that it understands and that its settings allow.
	Level int
	// MinISR is its default for min.insync.replicas.
	MinISR int
}

// A roll holds what each node has last said. It is safe for concurrent use.
type roll struct {
	mu    sync.Mutex
	nodes map[int32]answer
}

type answer struct {
	Node
	at time.Time
}

func (r *roll) record(now time.Time, node Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes == nil {
		r.nodes = map[int32]answer{}
	}
	r.nodes[node.ID] = answer{node, now}
}

// call returns the command that raises the level, or else the nodes that hold it back. What a node
// said before since does not count, as an older release may have replaced it.
func (r *roll) call(since time.Time, image *metadata.Image, voters []int32) (_ *metadata.LevelRaise, behind []int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ready := func(id int32) bool { return r.nodes[id].Level >= metadata.MaxLevel && r.nodes[id].at.After(since) }
	raise := &metadata.LevelRaise{Level: metadata.MaxLevel}
	for _, b := range image.Brokers() {
		node := r.nodes[b.ID]
		// A voter that once was a broker keeps its registration, fenced.
		retired := node.BrokerEpoch == 0 && b.Fenced
		if !ready(b.ID) || (node.BrokerEpoch != b.Epoch && !retired) {
			behind = append(behind, b.ID)
		}
		raise.Brokers = append(raise.Brokers, metadata.Upgraded{BrokerRef: b.Ref(), MinISR: node.MinISR})
	}
	for _, id := range voters {
		if !ready(id) && !slices.Contains(behind, id) {
			behind = append(behind, id)
		}
	}
	if behind != nil {
		return nil, behind
	}
	return raise, nil
}

// levelRaise is roll.call for the cluster as it stands.
func (c *Controller) levelRaise(live *sessions) (_ *metadata.LevelRaise, behind []int32) {
	image := c.log.image()
	if image.Level() == metadata.MaxLevel {
		return nil, nil
	}
	return live.roll.call(time.Now().Add(-MaxFetchWait-c.options.SessionTimeout), image, c.voterIDs())
}

func (c *Controller) voterIDs() (ids []int32) {
	for _, v := range c.options.Voters {
		ids = append(ids, v.ID)
	}
	return ids
}

// hear raises the feature level if this node was the last that it waited for.
func (c *Controller) hear(ctx context.Context, live *sessions, node Node) {
	if _, isBroker := c.log.image().Broker(node.ID); !isBroker && !slices.Contains(c.voterIDs(), node.ID) {
		return
	}
	live.roll.record(time.Now(), node)
	raise, _ := c.levelRaise(live)
	if raise == nil {
		return
	}
	raise.Era = metadata.NewEra()
	if _, err := c.commit(ctx, &metadata.Command{RaiseLevel: raise}); err == nil { // or the next Fetch tries again
		c.logger.Info("raised the feature level", "level", raise.Level)
	}
}

func (c *Controller) explainLevel(live *sessions) {
	if _, behind := c.levelRaise(live); behind != nil {
		c.logger.Info("the feature level waits for nodes that are down, older or set to hold it back",
			"level", c.log.image().Level(), "nodes", behind)
	}
}
