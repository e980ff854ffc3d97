package requestchannel

import (
	"runtime"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/spin"
)

// A dialogue is one connection, alone on its plane, sending each request as soon as the last is
// answered. Its time goes in waking threads, so its processor and one worker spin briefly between
// requests instead of sleeping. Any other connection, or a pause, ends it.
const (
	dialogueGap      = 500 * time.Microsecond
	dialogueRequests = 3
)

// dialogue is guarded by queue.mu.
type dialogue struct {
	allowed  bool
	conn     *Conn
	lastAt   clock.Instant
	requests int
}

func (q *queue) allowSpinning(allowed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dialogue = dialogue{allowed: allowed && spin.Supported && runtime.NumCPU() > 1 && runtime.GOMAXPROCS(0) > 2}
}

// note records that c has brought new requests.
func (d *dialogue) note(c *Conn, now clock.Instant) {
	if d.conn != c || now.Sub(d.lastAt) > dialogueGap {
		d.conn, d.requests = c, 0
	}
	d.lastAt, d.requests = now, min(d.requests+1, dialogueRequests)
}

func (d *dialogue) active() bool { return d.allowed && d.requests == dialogueRequests }

// InDialogue reports whether the processor should spin for the connection's next request.
func (c *Conn) InDialogue() bool { return c.in.inDialogue }

// spinForWork lets go of q.mu while it waits. Meanwhile the caller counts as a taker on its way.
func (q *queue) spinForWork() {
	q.takerComing = true
	q.pushed.Store(false)
	q.idleTime.Set(len(q.idle) + 1)
	q.mu.Unlock()
	for end := clock.Now().Add(spin.For); !q.pushed.Load() && clock.Now() < end; {
		spin.Yield()
	}
	q.mu.Lock()
	q.idleTime.Set(len(q.idle))
	q.takerComing = false
}
