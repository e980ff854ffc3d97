package rpc

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// A Level is a node's knowledge of its cluster's feature level. It is safe for concurrent use.
type Level interface {
	// Level returns the highest that the node has heard of.
	Level() int
	// Reach records that the cluster is at this level or above.
	Reach(level int) error
}

// Reached returns the highest feature level that the node has heard of.
func (n *Network) Reached() int {
	if n.Level == nil {
		return metadata.FirstLevel
	}
	return n.Level.Level()
}

// frameVersion keeps a cluster's requests from a node that is too old for it, which has no route for the version.
func frameVersion(level int) int16 { return int16(level - metadata.FirstLevel) }

// admit refuses a sender that is too old for the cluster. It takes up the sender's level before the
// request is served, so that nothing new is stored in a directory that an older release would open.
func (n *Network) admit(sender levels) error {
	understood := max(sender.Understood, metadata.FirstLevel)
	if own := n.Reached(); understood < own {
		return reject.With(kerr.UnsupportedVersion,
			"the cluster is at feature level %d and this node understands only %d; upgrade it", own, understood)
	}
	if sender.Reached > n.Reached() && sender.Reached <= metadata.MaxLevel && n.Level != nil {
		return n.Level.Reach(sender.Reached)
	}
	return nil
}

// levels travel with each request. A node of the first release sends neither.
type levels struct {
	Understood, Reached int
}
