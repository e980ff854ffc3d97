package member

import (
	"bytes"
	"fmt"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
)

// follow keeps the node's image up to date until the member ends. Images before version from are
// not acted on: they describe the process that came before this one.
func (m *Member) follow(from int64, apply func(*metadata.Image) error) error {
	copied := replica{image: new(metadata.Image)}
	var roster rosterKeeper
	for {
		position := copied.position()
		position.Of = m.describeNode()
		position.Of.Roster = roster.checksum()
		update, err := call(m.ctx, m.updates, controller.Fetch, controller.MaxFetchWait+m.options.SessionTimeout, position)
		if err == nil {
			err = copied.add(update)
		}
		if err != nil {
			return err
		}
		image, last := copied.image, m.view.Load()
		isNew := image.Version >= from && image.Version != last.image.Version
		if isNew {
			if err := m.joinAt(image, last.image); err != nil {
				return err
			}
			roster.joined = true
		}
		m.keepRoster(&roster, update)
		if !isNew {
			continue
		}
		if m.options.Observe != nil {
			m.options.Observe(image)
		}
		if err := apply(image); err != nil {
			return err
		}
		m.view.Store(&view{image, make(chan struct{})})
		close(last.replaced)
	}
}

// joinAt readies the directory for an image.
func (m *Member) joinAt(image, last *metadata.Image) error {
	if image.ClusterID != last.ClusterID {
		if err := m.options.Join(image.ClusterID); err != nil {
			return err
		}
	}
	if level := m.options.Network.Level; level != nil {
		return level.Reach(image.Level())
	}
	return nil
}

func (m *Member) describeNode() *controller.Node {
	o := &m.options
	node := &controller.Node{ID: o.NodeID, BrokerEpoch: m.BrokerEpoch(), Level: metadata.FirstLevel, MinISR: o.MinISR}
	node.CanVote, node.Directory = o.Local != nil, o.Network.Directory
	if o.MaxLevel != nil {
		node.Level = o.MaxLevel()
	}
	return node
}

// replica is a node's copy of the state machine.
type replica struct {
	image           *metadata.Image
	snapshot        []byte // as much as has arrived
	snapshotVersion int64
}

func (r *replica) position() *controller.Position {
	return &controller.Position{Version: r.image.Version, SnapshotVersion: r.snapshotVersion, SnapshotBytes: len(r.snapshot)}
}

func (r *replica) add(update controller.Update) (err error) {
	for _, entry := range update.Entries {
		r.image, _ = entry.ApplyTo(r.image)
	}
	chunk := update.Chunk
	if chunk == nil || chunk.Offset == 0 {
		r.snapshot = nil
	}
	if chunk == nil {
		return nil
	}
	if r.snapshot, r.snapshotVersion = append(r.snapshot, chunk.Data...), chunk.Version; len(r.snapshot) > quorum.MaxSnapshotBytes {
		return fmt.Errorf("the controller's snapshot is over the limit of %d bytes", quorum.MaxSnapshotBytes)
	}
	if chunk.Last {
		r.image, err = metadata.Decode(bytes.NewReader(r.snapshot))
		r.snapshot = nil
	}
	return err
}
