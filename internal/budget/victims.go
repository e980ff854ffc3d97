package budget

import (
	"cmp"
	"slices"
	"time"
)

// How long a holder may stall while others wait for its memory.
const (
	patience       = time.Second
	urgentPatience = 100 * time.Millisecond // even those that hold nothing are waiting
	largePatience  = 5 * time.Second        // only other large transfers are waiting

	// A write waits for the server's own storage, which closing its client would not speed up. Only a
	// server whose writes wait for the very requests that they keep out needs this to end.
	writePatience = 30 * time.Second
)

// Stall describes an account whose memory will not be freed by the workers' progress.
type Stall[T any] struct {
	Account  *Account[T]
	For      time.Duration // since it last made progress
	ByClient bool          // it neither finishes its frame nor reads its replies; else it is parked or in a line
	Writing  bool          // what is parked is a write
}

func (s *Stall[T]) awaitsStorage() bool { return s.Writing && s.For < writePatience }

// Victims chooses the stalled accounts that must be closed for those in line to go on.
func (b *Budget[T]) Victims(stalls []Stall[T]) []Stall[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := b.usage()
	var holders []holder[T]
	for _, s := range stalls {
		held := s.Account.held.usage(u.limit)
		building := held.small.reserved+held.large.reserved > 0 // the server is at work on its reply
		if s.ByClient || !building {
			holders = append(holders, holder[T]{s, held.small, held.large})
		}
	}
	slices.SortFunc(holders, func(x, y holder[T]) int {
		return cmp.Or(cmp.Compare(x.rank(), y.rank()), cmp.Compare(y.For, x.For))
	})
	return append(b.smallVictims(&u, holders), b.largeVictims(&u, holders)...)
}

type holder[T any] struct {
	Stall[T]
	small, large share
}

// rank orders the candidates for closing.
func (h *holder[T]) rank() int {
	switch {
	case h.small.total()+h.large.total() <= LightBytes:
		return lightRank
	case h.ByClient:
		return clientRank
	default:
		return serverRank
	}
}

const (
	clientRank = iota
	serverRank
	lightRank // it holds too little to matter, except in a crowd
)

func (b *Budget[T]) smallVictims(u *usage, holders []holder[T]) (victims []Stall[T]) {
	allowed := patience
	urgent := b.lines[readLight].Len()+b.lines[run].Len() > 0
	overdrawn := b.lines[reserveSmall].Len() > 0 && u.overdrawn(0)
	if urgent {
		allowed = urgentPatience
	} else if b.lines[readSmall].Len() == 0 && !overdrawn {
		return nil
	}
	holders = slices.DeleteFunc(slices.Clone(holders), func(h holder[T]) bool {
		return h.For < allowed || (h.awaitsStorage() && !urgent) ||
			(h.small.total() == 0 && b.turns[readSmall].Load() != h.Account)
	})
	stuck := u.largeWeight()
	for _, h := range holders {
		stuck += h.small.total()
	}
	turn := b.turns[readSmall].Load()
	nothingMoves := urgent || overdrawn || (turn == nil && !u.allowsTurn(readSmall))
	for _, h := range holders {
		// Clients that stall make way for everyone. The others go only if nothing else can move.
		inTheWay := stuck > u.eighths(5) && nothingMoves
		if h.rank() == clientRank {
			inTheWay = stuck > u.eighths(3)
		}
		if inTheWay || (h.ByClient && h.Account == turn) {
			victims = append(victims, h.Stall)
			stuck -= h.small.total()
		}
	}
	return victims
}

func (b *Budget[T]) largeVictims(u *usage, holders []holder[T]) (victims []Stall[T]) {
	if b.lines[readLarge].Len()+b.lines[reserveLarge].Len() == 0 {
		return nil
	}
	turn := b.turns[readLarge].Load()
	var stuck int64
	var hoarders []Stall[T]
	for _, h := range holders {
		if h.For < largePatience || h.awaitsStorage() {
			continue
		}
		stuck += h.large.total()
		if h.ByClient && (h.large.total() > 0 || h.Account == turn) {
			victims = append(victims, h.Stall)
		} else if h.large.frames > 0 {
			hoarders = append(hoarders, h.Stall)
		}
	}
	nothingMoves := turn == nil && !u.allowsTurn(readLarge) && stuck >= u.large.total()
	if len(victims) == 0 && len(hoarders) > 0 && b.lines[readLarge].Len() > 0 && nothingMoves {
		return hoarders[:1]
	}
	return victims
}
