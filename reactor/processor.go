package reactor

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// A processor does a bounded amount for one socket, or for its agenda, before it turns to the rest.
const (
	scratchBytes    = 64 << 10
	readsPerTurn    = 8
	attendedPerTurn = 256
)

// eventsPerTiming spares most events a second reading of the clock. Being prime, it does not fall
// into step with a client's pattern.
const eventsPerTiming = 7

// processor is an event loop and the sockets that it owns.
type processor struct {
	reactor  *Reactor
	poller   *poller
	agenda   *requestchannel.Agenda
	standIn  requestchannel.StandIn
	stopping atomic.Bool
	busy     atomic.Int64 // nanoseconds
	stopped  chan struct{}

	sockets  []*socket // by descriptor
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
		standIn:  r.newStandIn(),
		stopped:  make(chan struct{}),
		scratch:  make([]byte, scratchBytes),
		attended: make([]*requestchannel.Conn, 0, attendedPerTurn),
	}
	go p.loop()
	return p, nil
}

func (p *processor) loop() {
	returned := false
	defer func() {
		if !returned {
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

// resume takes over from a loop that user code has ended with runtime.Goexit, as t.FailNow does.
// The rest of that round's events are lost, so every socket is registered anew.
func (p *processor) resume() {
	for _, s := range p.sockets {
		if s != nil {
			p.poller.remove(s.fd)
			s.adopted = false
			s.conn.WakeProcessor()
		}
	}
	for _, c := range p.attended[:cap(p.attended)] {
		if c != nil {
			c.WakeProcessor()
		}
	}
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
	p.sockets[s.fd] = s
}

// onEvent never gets an earlier socket's event for a reused descriptor, though kqueue can report one
// twice in a round. Sockets are closed and adopted only in onWake, which a round holds once, and
// which takes its list of connections before it closes any.
func (p *processor) onEvent(fd int, ev event) {
	s := p.sockets[fd]
	if s == nil {
		return
	}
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
	now := clock.Now()
	ordinary := s.state == stateOpen && p.read(s, now)
	if !ordinary && p.attend(s, now) {
		s.conn.WakeProcessor() // to close it
	}
	if s.conn.InDialogue() {
		p.poller.stayAwake(now)
	}
	p.events++
	if p.events%eventsPerTiming == 0 {
		p.busy.Add(eventsPerTiming * int64(clock.Now()-now))
	}
}

func (p *processor) onWake() bool {
	began := clock.Now()
	conns := p.agenda.Take(p.attended)
	for _, c := range conns {
		s, now := c.Transport().(*socket), clock.Now()
		if !s.adopted {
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
	p.busy.Add(int64(clock.Now() - began))
	return !p.stopping.Load()
}

// adopt takes on a socket that is new, or comes from a processor that has been removed. The poller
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
		err := s.conn.Fill(src, p.scratch, p.standIn, now)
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
