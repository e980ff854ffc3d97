package reactor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/fifo"
	"github.com/sluice/sluice/requestchannel"
)

const (
	// stallTime is how long a handshake waits for its client before it may be dropped for another.
	stallTime = 100 * time.Millisecond

	// cpuLeaseTime is longer than the computing takes. A handshake that outlasts it is waiting in
	// one of the tls.Config's callbacks, and must not hold up the others.
	cpuLeaseTime = 20 * time.Millisecond

	// handshakeReadAhead bounds what the processor reads for a handshake that has not asked for it.
	handshakeReadAhead = 16 << 10
)

var errMadeWay = errors.New("the handshake was waiting for its client while the plane was at its limit of handshakes")

// handshakes bounds a plane's TLS handshakes, which need a goroutine each because crypto/tls cannot
// suspend one.
type handshakes struct {
	channel    *requestchannel.Channel
	goroutines sync.WaitGroup
	cpu        chan struct{} // held while computing, so that a flood leaves cores for requests

	mu         sync.Mutex
	running    int
	newestNext bool                   // the line is served from both ends, so that a newcomer does not wait out a flood
	waiting    fifo.Queue[*handshake] // for a place among the running
	stalled    fifo.Queue[*handshake] // running, and waiting for their clients; the longest first
}

func newHandshakes(channel *requestchannel.Channel) *handshakes {
	return &handshakes{channel: channel, cpu: make(chan struct{}, max(2, runtime.GOMAXPROCS(0)/2))}
}

// handshake is one in progress. Its goroutine never touches the socket: the processor pumps bytes
// both ways.
type handshake struct {
	all      *handshakes
	layer    *tlsLayer
	ctx      context.Context
	stop     context.CancelCauseFunc
	arrived  chan struct{}
	cpuLease *time.Timer   // the goroutine's: set while it computes
	waited   time.Duration // the goroutine's: for the client, so far

	hasPlace bool // guarded by all.mu

	mu       sync.Mutex
	started  bool
	input    []byte
	inputEnd bool
	over     bool
	err      error
}

// begin gives t its handshake, which may start at once.
func (all *handshakes) begin(t *tlsLayer) {
	h := &handshake{all: all, layer: t, arrived: make(chan struct{}, 1)}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	t.handshake = h
	all.update(func() { all.waiting.Push(h) })
}

func (all *handshakes) applyLimits() { all.update(func() {}) }

// update makes a change, and then starts the waiting handshakes that have or can be given a place.
func (all *handshakes) update(change func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	change()
	for all.waiting.Len() > 0 {
		if all.running >= all.channel.Limits().MaxHandshakes {
			if all.stalled.Len() == 0 {
				return
			}
			dropped := all.stalled.Pop()
			dropped.stop(errMadeWay)
			dropped.givePlaceUp()
			continue
		}
		next := all.waiting.Pop
		all.newestNext = !all.newestNext
		if all.newestNext {
			next = all.waiting.PopBack
		}
		h := next()
		h.hasPlace = true
		all.running++
		all.goroutines.Go(h.run)
	}
}

// givePlaceUp needs all.mu.
func (h *handshake) givePlaceUp() {
	if h.hasPlace {
		h.hasPlace = false
		h.all.running--
	}
}

// cancel is called by the processor when it closes the socket.
func (h *handshake) cancel() {
	h.stop(nil)
	h.all.update(func() { h.all.waiting.Remove(h) })
}

func (h *handshake) run() {
	h.mu.Lock()
	h.started = true
	h.mu.Unlock()
	err := h.shake()
	h.releaseCPU()
	h.all.update(h.givePlaceUp)
	h.stop(nil)
	h.mu.Lock()
	h.over, h.err = true, err
	h.mu.Unlock()
	h.layer.socket.conn.WakeProcessor()
}

func (h *handshake) shake() (err error) {
	defer func() {
		if p := recover(); p != nil { // in one of the tls.Config's callbacks
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return h.layer.conn.HandshakeContext(h.ctx)
}

func (h *handshake) releaseCPU() {
	if h.cpuLease != nil && h.cpuLease.Stop() {
		<-h.all.cpu
	}
	h.cpuLease = nil
}

// read is the goroutine's blocking read.
func (h *handshake) read(p []byte) (int, error) {
	for {
		h.mu.Lock()
		n, ended := copy(p, h.input), h.inputEnd
		h.input = h.input[n:]
		h.mu.Unlock()
		switch {
		case n > 0:
			return n, h.acquireCPU()
		case ended:
			return 0, io.EOF
		}
		h.releaseCPU()
		h.layer.socket.conn.WakeProcessor() // to send what has been written, and to read
		if err := h.awaitClient(); err != nil {
			return 0, err
		}
	}
}

func (h *handshake) acquireCPU() error {
	if h.cpuLease == nil {
		select {
		case h.all.cpu <- struct{}{}:
			h.cpuLease = time.AfterFunc(cpuLeaseTime, func() { <-h.all.cpu })
		case <-h.ctx.Done():
		}
	}
	return context.Cause(h.ctx)
}

// awaitClient adds up the waits, so that a trickle cannot keep its place.
func (h *handshake) awaitClient() error {
	began := time.Now()
	defer func() { h.waited += time.Since(began) }()
	select {
	case <-h.arrived:
		return nil
	case <-h.ctx.Done():
		return context.Cause(h.ctx)
	case <-time.After(stallTime - h.waited):
	}
	h.all.update(func() { h.all.stalled.Push(h) })
	defer h.all.update(func() { h.all.stalled.Remove(h) })
	select {
	case <-h.arrived:
	case <-h.ctx.Done():
	}
	return context.Cause(h.ctx)
}

// pump is the processor's side: it moves bytes both ways, and opens or ends the connection once
// the handshake is over.
func (t *tlsLayer) pump(scratch []byte) {
	h, s := t.handshake, t.socket
	h.mu.Lock()
	over, err := h.over, h.err
	if h.started && !over {
		h.feed(scratch)
	}
	h.mu.Unlock()
	flushErr := t.flush()

	switch {
	case errors.Is(err, context.Canceled) && errors.Is(context.Cause(h.ctx), errMadeWay):
		s.conn.Abort(requestchannel.TLSFailed, errMadeWay)
	case err != nil:
		s.conn.EndInput(requestchannel.TLSFailed, err) // gently, so that the alert arrives
	case errors.Is(flushErr, requestchannel.ErrPeerGone) && !over:
		s.conn.Abort(requestchannel.ClientReset, nil)
	case over && !errors.Is(flushErr, requestchannel.ErrWouldBlock):
		t.handshake, t.buffered = nil, true
		if len(h.input) > 0 {
			t.early = h.input
		}
		peer := s.conn.Peer
		peer.TLS = new(t.conn.ConnectionState())
		s.conn.SetPeer(peer)
		s.state = stateOpen
	}
}

// feed needs h.mu.
func (h *handshake) feed(scratch []byte) {
	s, fed := h.layer.socket, false
	for s.readable && len(h.input) < handshakeReadAhead {
		n, _ := s.Read(scratch[:handshakeReadAhead])
		h.input, h.inputEnd = append(h.input, scratch[:n]...), s.sawEOF
		fed = fed || n > 0 || h.inputEnd
	}
	if fed {
		select {
		case h.arrived <- struct{}{}:
		default:
		}
	}
}
