package controller

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// call returns the command that raises the level, or else the nodes that hold it back. What a node
// said before since does not count, as an older release may have replaced it.
func (r *roll) call(
	since time.Time, image *metadata.Image, voters []int32, gone []metadata.BrokerRef,
) (_ *metadata.LevelRaise, behind []int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ready := func(id int32) bool { return r.nodes[id].Level >= metadata.MaxLevel && r.nodes[id].at.After(since) }
	raise := &metadata.LevelRaise{Level: metadata.MaxLevel}
	for _, b := range image.Brokers() {
		if b.Fenced && slices.Contains(gone, b.Ref()) {
			raise.Gone = append(raise.Gone, b.Ref())
			continue
		}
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
	return live.roll.call(c.recently(), image, c.voterIDs(), nil)
}

// recently returns a time since which every running node has fetched.
func (c *Controller) recently() time.Time {
	return time.Now().Add(-MaxFetchWait - c.options.SessionTimeout)
}

func (c *Controller) voterIDs() (ids []int32) {
	for _, v := range c.quorum.Roster().Voters {
		ids = append(ids, v.ID)
	}
	return ids
}

// hear raises the feature level if this node was the last that it waited for.
func (c *Controller) hear(ctx context.Context, live *sessions, at *Position) {
	live.roll.record(answer{*at.Of, at.Version, time.Now()}, func(id int32) bool {
		_, isBroker := c.log.image().Broker(id)
		return isBroker || slices.Contains(c.voterIDs(), id)
	})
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
