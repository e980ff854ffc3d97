package vitals

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// peerTimeout bounds each round of requests to other brokers.
const peerTimeout = 3 * time.Second

// peers is what a broker finds out for itself while no controller can tell it.
type peers struct {
	// standsIn is set if no broker with a lower id answers, so that this one counts the offline partitions.
	standsIn bool
	// gone has the brokers at whose addresses nothing is listening. One that is only silent may be
	// serving on the other side of a broken network, so it is not among them.
	gone map[int32]bool
}

var refusals = []error{syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE, io.EOF, io.ErrUnexpectedEOF}

func (v *Vitals) findPeers(ctx context.Context) peers {
	if v.node.Member.HasController() {
		return peers{}
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	brokers := v.node.Member.Image().Brokers()
	faults := make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		if b.ID != v.node.ID {
			// A broker holds this request back until it has metadata, without which it could not count.
			asking.Go(func() { _, faults[i] = v.node.Broker(b).Request(ctx, newListOffsets()) })
		}
	}
	asking.Wait()
	found := peers{standsIn: true, gone: map[int32]bool{}}
	for i, b := range brokers {
		if faults[i] == nil && b.ID < v.node.ID {
			found.standsIn = false
		}
		found.gone[b.ID] = slices.ContainsFunc(refusals, func(kind error) bool { return errors.Is(faults[i], kind) })
	}
	return found
}

func newListOffsets() *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 6, ReplicaID: -1}
}
