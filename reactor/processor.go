package reactor

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// A processor does a bounded amount for one socket, or for its agenda, before it turns to the rest.
const (
	scratchBytes    = 64 << 10
	readsPerTurn    = 8
	attendedPerTurn = 256
)

// A processor with more sockets than this does not lend its thread, since resuming would take too long.
const mostSocketsToLend = 1024

// eventsPerTiming spares most events a second reading of the clock. Being prime, it does not fall
// into step with a client's pattern.
const eventsPerTiming = 7

// processor is an event loop and the sockets that it owns.
type processor struct {
	reactor  *Reactor
	poller   *poller
	agenda   *requestchannel.Agenda
	stopping atomic.Bool
	busy     atomic.Int64 // nanoseconds
	open     atomic.Int32 // sockets
	balance  balance
	stopped  chan struct{}

	thread   *requestchannel.Thread
	sockets  []*socket // by descriptor
	reading  *socket
	events   uint
	scratch  []byte
	attended []*requestchannel.Conn
}

func startProcessor(r *Reactor) (*processor, error) {
	poller, err := openPoller()
	if err != nil {
		return nil, fmt.Errorf("opening a poller: %w", err)
	}
	p := &processor{
		reactor:  r,
		poller:   poller,
		agenda:   requestchannel.NewAgenda(poller.wake),
		stopped:  make(chan struct{}),
		scratch:  make([]byte, scratchBytes),
		attended: make([]*requestchannel.Conn, 0, attendedPerTurn),
	}
	p.thread = r.channel.NewThread(p.agenda, r.newStandIn(), p.resume)
	go p.loop()
	return p, nil
}

func (p *processor) loop() {
	thread, returned := p.thread, false
	defer func() {
		if replaced := thread.Retire(); !replaced && !returned {
			go p.resume()
		}
	}()
	if err := p.poller.run(p.onEvent, p.onWake); err != nil {
		// Waiting fails only if the poller's descriptor has been closed under it.
		panic(fmt.Sprintf("reactor: the poller is broken: %v", err))
	}
	returned = true
	close(p.stopped)
}

// resume takes over from a loop whose thread a slow handler has kept, or that user code has ended
// with runtime.Goexit, as t.FailNow does. The rest of that round's events are lost, so every socket
// is registered anew, which reports them again.
func (p *processor) resume() {
	began := clock.Now()
	for _, s := range p.sockets {
		if s != nil {
			p.poller.remove(s.fd)
			p.adopt(s)
		}
	}
	if p.reading != nil {
		p.reading.conn.WakeProcessor() // it may have a deadline to set, or decrypted bytes left
		p.reading = nil
	}
	for _, c := range p.attended[:cap(p.attended)] {
		if c != nil {
			c.WakeProcessor()
		}
	}
	clear(p.attended[:cap(p.attended)])
	p.thread = p.thread.Successor(clock.Now().Sub(began))
	p.poller.wake() // a request to stop may have been lost too
	p.loop()
}

// stop ends the event loop and returns the sockets that still need a processor.
func (p *processor) stop() (orphans []*socket) {
	p.stopping.Store(true)
	p.poller.wake()
	<-p.stopped
	for _, c := range p.agenda.Close() {
		if s := c.Transport().(*socket); s.state != stateClosed {
			p.track(s)
		}
	}
	p.poller.close()
	for _, s := range p.sockets {
		if s != nil {
			s.adopted = false
			orphans = append(orphans, s)
		}
	}
	return orphans
}

func (p *processor) track(s *socket) {
	if missing := s.fd + 1 - len(p.sockets); missing > 0 {
		p.sockets = append(p.sockets, make([]*socket, missing)...)
	}
	if p.sockets[s.fd] == nil {
		p.open.Add(1)
	}
	p.sockets[s.fd] = s
}

// release undoes adopt.
func (p *processor) release(s *socket) {
	p.poller.remove(s.fd)
	p.sockets[s.fd], s.adopted = nil, false
	p.open.Add(-1)
}

// onEvent never gets an earlier socket's event for a reused descriptor, though kqueue can report one
// twice in a round. Sockets are closed and adopted only in onWake, which a round holds once, and
// which takes its list of connections before it closes any.
func (p *processor) onEvent(fd int, ev event) {
	s := p.sockets[fd]
	if s == nil {
		return
	}
	now := clock.Now()
	p.handle(s, ev, now)
	p.events++
	if p.events%eventsPerTiming == 0 {
		p.worked(eventsPerTiming * clock.Now().Sub(now))
		p.rebalance(now)
	}
	p.considerMoving(s)
}

func (p *processor) handle(s *socket, ev event, now clock.Instant) {
	s.readable = s.readable || ev.readable
	if ev.peerClosed && !s.peerClosed {
		s.peerClosed = true
		s.conn.PeerClosed()
	}
	if ev.failed {
		s.conn.Disconnect(requestchannel.ClientReset)
	}
	if ev.writable {
		s.conn.Writable()
	}
	if !s.readable && s.state != stateHandshake {
		return
	}
	ordinary := s.state == stateOpen && p.read(s, now)
	if !ordinary && p.attend(s, now) {
		s.conn.WakeProcessor() // to close it
	}
}

func (p *processor) onWake() bool {
	began := clock.Now()
	conns := p.agenda.Take(p.attended)
	for _, c := range conns {
		s, now := c.Transport().(*socket), clock.Now()
		if !s.adopted && s.state != stateClosed {
			p.adopt(s)
		}
		if s.state == stateOpen {
			p.beginDrain(s)
			p.read(s, now)
		}
		if p.attend(s, now) {
			p.close(s)
		}
	}
	clear(conns)
	now := clock.Now()
	p.worked(now.Sub(began))
	p.rebalance(now)
	return !p.stopping.Load()
}

func (p *processor) worked(d time.Duration) {
	p.busy.Add(int64(d))
	p.thread.Worked(d)
}

// adopt takes on a socket that is new, or comes from another processor. The poller
// reports what is ready as it registers, so no edge is lost on the way.
func (p *processor) adopt(s *socket) {
	s.adopted = true
	p.track(s)
	if err := p.poller.add(s.fd); err != nil {
		s.conn.Abort(requestchannel.SocketFailed, err)
	}
}

// beginDrain limits a stopping server to the bytes that had arrived when it learnt of the stop.
func (p *processor) beginDrain(s *socket) {
	if s.drainBytes == notDraining && s.conn.Flags()&requestchannel.Draining != 0 {
		s.drainBytes, s.readable = unreadBytes(s.fd), true
	}
}

// read takes in what the socket has, as far as there is room. It returns false if the input has ended.
// It does not return at all if it lends the thread and the loan is recalled: see resume.
func (p *processor) read(s *socket, now clock.Instant) bool {
	for reads := 0; ; reads++ {
		src, ready := s.input()
		if !ready {
			break
		}
		if reads == readsPerTurn {
			s.conn.WakeProcessor()
			break
		}
		p.reading = s
		err := s.conn.Receive(src, p.scratch, p.thread, p.open.Load() <= mostSocketsToLend, now)
		p.reading = nil
		if err == nil {
			continue
		}
		if errors.Is(err, requestchannel.ErrPaused) {
			break
		}
		if !errors.Is(err, requestchannel.ErrWouldBlock) {
			endInput(s.conn, err)
			return false
		}
	}
	if s.conn.MidFrame() {
		s.alarm.Set(now, now.Add(p.reactor.channel.Limits().ReadTimeout), s)
	}
	return true
}

func endInput(c *requestchannel.Conn, readErr error) {
	switch {
	case errors.Is(readErr, requestchannel.ErrInputEnded):
	case errors.Is(readErr, errDrained):
		c.EndInput(requestchannel.Shutdown, nil)
	case errors.Is(readErr, io.EOF), errors.Is(readErr, io.ErrUnexpectedEOF):
		c.PeerClosed()
		c.EndInput(requestchannel.ClientClosed, nil)
	case errors.Is(readErr, requestchannel.ErrPeerGone):
		c.Disconnect(requestchannel.ClientReset)
		c.EndInput(requestchannel.ClientReset, nil)
	default:
		c.EndInput(requestchannel.TLSFailed, readErr)
	}
}
