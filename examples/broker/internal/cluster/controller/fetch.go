package controller

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/beat"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
)

// A Position is how much metadata a node has: an image, and perhaps the start of a snapshot.
type Position struct {
	Version         int64
	SnapshotVersion int64
	SnapshotBytes   int
	// Of is nil from a node of the first release.
	Of *Node `json:",omitempty"`
}

// An Update holds the commands that follow a Position, or else a Chunk.
type Update struct {
	Entries []Entry
	Chunk   *Chunk
	// Controller is the sender's id. Roster is set if the node's is out of date.
	Controller int32          `json:",omitempty"`
	Roster     *quorum.Roster `json:",omitempty"`
}

// A Chunk is part of a snapshot. One at Offset 0 replaces any that came before.
type Chunk struct {
	Version int64
	Offset  int
	Data    []byte
	Last    bool
}

func (c *Controller) fetch(ctx context.Context, live *sessions, at *Position) (Update, error) {
	if at.Of != nil {
		c.hear(ctx, live, at)
	}
	ctx, cancel := context.WithTimeout(ctx, beat.Next(time.Now(), MaxFetchWait))
	defer cancel()
	for {
		entries, changed, ok := c.log.after(at.Version)
		update := Update{Entries: entries, Controller: c.options.NodeID, Roster: c.newRoster(at.Of)}
		if !ok {
			var err error
			update.Chunk, err = c.log.chunk(at.SnapshotVersion, at.SnapshotBytes)
			return update, err
		}
		if entries != nil || update.Roster != nil {
			return update, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return update, nil
		}
	}
}

// ChecksumOf stands for a roster in each Fetch.
func ChecksumOf(r quorum.Roster) uint32 { return crc32.ChecksumIEEE(fmt.Append(nil, r)) }

// newRoster returns nil if the node has the latest, or is of the first release.
func (c *Controller) newRoster(node *Node) *quorum.Roster {
	if roster := c.quorum.Roster(); node != nil && node.Roster != ChecksumOf(roster) {
		return &roster
	}
	return nil
}
