package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"
)

const (
	parkedPerConnection = 16 // Sluice's default for overlapping requests
	releasedTogether    = 64
	ticketBytes         = 8
)

// Parked keeps a fixed number of replies parked on a server. Tickets are numbered from zero and
// dealt to the connections in turn, so the oldest is always first in line on its connection.
type Parked struct {
	fleet    *Fleet
	releaser *conn
	park     Exchange
	count    uint64
	oldest   uint64
}

// Park returns once count replies are parked. The caller must call Close.
func Park(ctx context.Context, addr string, parkKey, releaseKey int16, count int) (*Parked, error) {
	zero := make([]byte, ticketBytes)
	// On a new server, releasing nothing is answered with a count of zero.
	connections := (count + parkedPerConnection - 1) / parkedPerConnection
	fleet, err := Connect(ctx, addr, Echo(releaseKey, zero), Shape{Connections: connections + 1, Depth: 1})
	if err != nil {
		return nil, err
	}
	p := &Parked{fleet: fleet, releaser: fleet.conns[connections], park: Echo(parkKey, zero), count: uint64(count)}
	defer context.AfterFunc(ctx, p.Close)()
	for ticket := uint64(0); ticket < p.count && err == nil; ticket++ {
		err = p.send(ticket)
	}
	for arrived := uint64(0); arrived < p.count && err == nil; { // until the connection's deadline at most
		time.Sleep(5 * time.Millisecond)
		if arrived, err = p.release(0); err != nil {
			err = fmt.Errorf("waiting for %d replies to park: %w", count, err)
		}
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Run wakes the oldest replies for d, checks them and parks a new one for each. Its latency is that
// of a group of wake-ups.
func (p *Parked) Run(ctx context.Context, d time.Duration) (Result, error) {
	defer context.AfterFunc(ctx, p.Close)()
	for _, c := range p.fleet.conns {
		if err := c.SetDeadline(time.Now().Add(d + replyTimeout)); err != nil {
			return Result{}, err
		}
	}
	latencies, first, start := newRecorder(), p.oldest, time.Now()
	for more := true; more; more = time.Since(start) < d {
		sent, end := time.Now(), p.oldest+min(releasedTogether, p.count)
		_, err := p.release(end)
		for ; p.oldest < end && err == nil; p.oldest++ {
			if err = p.receive(p.oldest); err == nil {
				err = p.send(p.oldest + p.count)
			}
		}
		if err != nil {
			return Result{}, err
		}
		latencies.add(time.Since(sent))
	}
	latency, _ := latencies.summary()
	return Result{Requests: int64(p.oldest - first), Elapsed: time.Since(start), Latency: latency}, nil
}

// Close closes every connection.
func (p *Parked) Close() { p.fleet.Close() }

func (p *Parked) connection(ticket uint64) *conn {
	return p.fleet.conns[ticket%uint64(len(p.fleet.conns)-1)]
}

func withTicket(frame []byte, ticket uint64) []byte {
	binary.BigEndian.PutUint64(frame[len(frame)-ticketBytes:], ticket)
	return frame
}

func (p *Parked) send(ticket uint64) error {
	_, err := p.connection(ticket).Write(withTicket(p.park.request, ticket))
	return err
}

func (p *Parked) receive(ticket uint64) error {
	c, want := p.connection(ticket), withTicket(p.park.reply, ticket)
	got := c.got[:len(want)]
	if _, err := io.ReadFull(c, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%w: %#x for ticket %d", ErrWrongReply, got, ticket)
	}
	return nil
}

func (p *Parked) release(end uint64) (arrived uint64, err error) {
	c := p.releaser
	if _, err := c.Write(withTicket(c.requests, end)); err != nil {
		return 0, err
	}
	_, err = io.ReadFull(c, c.got[:len(c.want)])
	return binary.BigEndian.Uint64(c.got[replyBody:]), err
}
