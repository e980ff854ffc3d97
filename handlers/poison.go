package handlers

import "github.com/sluice/sluice/internal/buffer"

// PoisonLoans makes a use of borrowed bytes past their loan show, at some cost in speed. When a
// call's loans end, its frame is overwritten with the byte 0xDB and its request and response are
// emptied, and none of them is reused. Package planestest turns this on.
func (m *Mux) PoisonLoans() { m.poisons = true }

// poisons reports whether the call's loans are to be spoilt as they end.
func (c *Call) poisons() bool { return c.conn.pool.table.poisons || buffer.Poisoning() }

func (c *Call) poisonFrame() {
	if c.conn.pool.table.poisons && !c.kept {
		c.frame.Keep() // so that the poison stays
		for i := range c.frame.Bytes {
			c.frame.Bytes[i] = buffer.Poison
		}
	}
}
