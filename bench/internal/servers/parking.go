package servers

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol"
)

// The keys of Sluice's routes for parked replies. Either takes a ticket number of 8 bytes.
const (
	// ParkKey is answered with its ticket, once that has been released.
	ParkKey = 10001
	// ReleaseKey releases the tickets below the given one, and is answered with how many have ever parked.
	ReleaseKey = 10002
)

const (
	longestPark = 10 * time.Minute
	maxRelease  = 1 << 20
)

var errTicket = errors.New("not a ticket number, or one that is too far ahead")

// parking is a broker's waiting fetches in miniature: each call waits on a key of its own.
type parking struct {
	waiting           handlers.Waitlist[uint64]
	released, arrived atomic.Uint64
}

func (p *parking) routes() []handlers.Route {
	return []handlers.Route{
		handlers.Raw(protocol.API{Key: ParkKey}, p.park).Overlapping(),
		handlers.Raw(protocol.API{Key: ReleaseKey}, p.release),
	}
}

func (p *parking) park(ctx context.Context, c *handlers.Call) error {
	if len(c.Body()) != 8 {
		return errTicket
	}
	ticket := binary.BigEndian.Uint64(c.Body())
	c.Append(c.Body())
	c.ReleaseFrame()
	defer p.arrived.Add(1)
	return p.waiting.Await(ctx, c, []uint64{ticket}, longestPark, func(context.Context, bool) (bool, error) {
		return ticket < p.released.Load(), nil
	})
}

func (p *parking) release(_ context.Context, c *handlers.Call) error {
	if len(c.Body()) != 8 {
		return errTicket
	}
	first, end := p.released.Load(), binary.BigEndian.Uint64(c.Body())
	if end-first > maxRelease || !p.released.CompareAndSwap(first, end) {
		return errTicket
	}
	for ticket := first; ticket < end; ticket++ {
		p.waiting.Notify(ticket)
	}
	c.Append(binary.BigEndian.AppendUint64(nil, p.arrived.Load()))
	return nil
}
