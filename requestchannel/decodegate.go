package requestchannel

import (
	"sync"

	"github.com/sluice/sluice/internal/fifo"
)

// decodeGate bounds the memory that decoding may allocate at one time. What a body really needs is
// known only afterwards, so each is admitted at its worst case: up to a quarter of the budget
// together, or one alone.
type decodeGate struct {
	mu       sync.Mutex
	admitted int
	line     fifo.Queue[*Conn]
}

// decodeClaim is a connection's place at the gate. It is guarded by decodeGate.mu.
type decodeClaim struct {
	cost    int
	granted bool
}

// BeginDecode reports whether the worker may decode a body that can allocate cost bytes. If so it
// must call EndDecode. If not, the connection is woken when its turn comes.
func (c *Conn) BeginDecode(cost int) bool {
	g := &c.ch.decodes
	g.mu.Lock()
	defer g.mu.Unlock()
	c.askedToDecode = true
	if !c.decodeAwaited.Load() {
		c.decode.cost = cost
		g.line.Push(c)
		g.serveLine(c)
	}
	c.decodeAwaited.Store(!c.decode.granted)
	return c.decode.granted
}

// EndDecode gives up the connection's turn at the gate, or its place in the line.
func (c *Conn) EndDecode() {
	g := &c.ch.decodes
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.decode.granted {
		g.admitted -= c.decode.cost
	} else {
		g.line.Remove(c)
	}
	c.decode = decodeClaim{}
	c.decodeAwaited.Store(false)
	g.serveLine(nil)
}

// serveLine admits those at the front that fit, and wakes them unless they are running.
func (g *decodeGate) serveLine(running *Conn) {
	for g.line.Len() > 0 {
		c := g.line.At(0)
		if g.admitted > 0 && int64(g.admitted+c.decode.cost) > c.ch.budget.eighths(2) {
			return
		}
		g.line.Pop()
		g.admitted += c.decode.cost
		c.decode.granted = true
		if c != running {
			c.Wake()
		}
	}
}
