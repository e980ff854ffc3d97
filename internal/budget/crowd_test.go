package budget

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A stage is how far a simulated connection has got with its one request.
type stage int

const (
	sending stage = iota
	starting
	building
	receiving
	closed
)

// A member of a crowd asks the budget as a connection does, and once refused does nothing until it is woken.
type member struct {
	account                 Account[*member]
	frame, reply, decoding  int
	reserves                bool
	stage, stallsAt         stage
	arrived                 int
	waits                   bool
	partialKind, resultKind Kind
}

func (m *member) stalled() bool {
	return m.stage == m.stallsAt && (m.stage != sending || m.arrived > 0)
}

type crowd struct {
	Budget[*member]
	members []*member
}

func newCrowd(random *rand.Rand, someStall bool) *crowd {
	c := new(crowd)
	limit := []int{mib, 8 * mib, 64 * mib}[random.IntN(3)]
	c.SetLimit(limit)
	size := func() int { return 1 + random.IntN([]int{100, 20 * kib, min(mib, limit/2), limit / 2}[random.IntN(4)]) }
	for range 20 + random.IntN(100) {
		m := &member{frame: size(), reply: size(), decoding: size(), reserves: random.IntN(2) == 0, stallsAt: closed}
		if someStall && random.IntN(3) == 0 {
			m.stallsAt = []stage{sending, building, receiving}[random.IntN(3)]
			m.reserves = m.reserves && m.stallsAt != building // a reply that is being built is finished in the end
		}
		m.account.Owner, m.resultKind = m, Results.Sized(m.reply)
		c.members = append(c.members, m)
	}
	return c
}

func (c *crowd) advance(m *member) {
	a := &m.account
	switch m.stage {
	case sending:
		c.read(m)
	case starting:
		mayStart := m.reserves && c.MayReserve(a, m.reply) || !m.reserves && c.MayRun(a, Ordinary)
		m.waits = !mayStart || !c.MayDecode(a, m.decoding)
		if !m.waits {
			c.Leave(a, Decode)
			m.stage = building
		}
	case building:
		c.Add(a, m.resultKind, m.reply)
		c.Add(a, Frames.Sized(m.frame), -m.frame)
		c.Leave(a, Reserve)
		m.stage = receiving
	default:
		c.close(m)
	}
}

func (c *crowd) read(m *member) {
	a, declared := &m.account, m.frame
	if m.arrived == 0 {
		declared = 0
	}
	cost := min(max(m.arrived, 8*kib), m.frame-m.arrived)
	m.waits = !c.MayRead(a, cost, declared)
	if m.waits {
		return
	}
	c.Leave(a, Read)
	c.Add(a, m.partialKind, -m.arrived)
	m.arrived += cost
	if m.arrived == m.frame {
		c.Add(a, Frames.Sized(m.frame), m.frame)
		c.EndTurn(a, 0)
		m.stage = starting
		return
	}
	if m.arrived > LightBytes {
		m.partialKind = Partial.Sized(m.frame)
	}
	c.Add(a, m.partialKind, m.arrived)
	c.EndTurn(a, m.frame)
}

func (c *crowd) close(m *member) {
	a := &m.account
	for need := range needCount {
		c.Leave(a, need)
	}
	c.EndTurn(a, 0)
	switch m.stage {
	case sending:
		c.Add(a, m.partialKind, -m.arrived)
	case starting, building:
		c.Add(a, Frames.Sized(m.frame), -m.frame)
	case receiving:
		c.Add(a, m.resultKind, -m.reply)
	}
	m.stage = closed
	c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
}

// play moves members at random until none can move and none waits, and returns how many were evicted.
func (c *crowd) play(t *testing.T, random *rand.Rand) (evicted int) {
	for {
		for _, wake := range c.Serve() {
			wake.Owner.waits = false
		}
		able := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.waits || m.stalled() })
		if len(able) > 0 {
			c.advance(able[random.IntN(len(able))])
			continue
		}
		if !c.Contended() {
			return evicted
		}
		var stalls []Stall[*member]
		for _, m := range c.members {
			stalls = append(stalls, Stall[*member]{
				Account: &m.account, For: time.Hour, ByClient: m.stalled() && m.stage != building,
			})
		}
		victims := c.Victims(stalls)
		require.NotEmpty(t, victims, "some wait, and nobody can proceed or be evicted: %+v", c.usage())
		for _, victim := range victims {
			c.close(victim.Account.Owner)
			evicted++
		}
	}
}

func TestSomeoneCanAlwaysProceedOrBeEvictedAndEveryCountReturnsToZero(t *testing.T) {
	var evictions int
	for seed := range uint64(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, someStall := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
			c := newCrowd(random, someStall)
			evicted := c.play(t, random)
			evictions += evicted
			require.True(t, someStall || evicted == 0, "a crowd that keeps moving needs no eviction")
			for _, m := range slices.Clone(c.members) {
				require.True(t, m.stalled(), "a member was never woken")
				c.close(m)
			}
			require.Equal(t, usage{limit: c.limit.Load()}, c.usage())
			require.Zero(t, c.decoding)
			require.Zero(t, c.waiters.Load())
			require.Nil(t, c.turns[readSmall].Load())
			require.Nil(t, c.turns[readLarge].Load())
		})
	}
	require.Positive(t, evictions, "the crowds fill their budgets")
}
