package budget

import "github.com/sluice/sluice/internal/fifo"

// line names one of the queues in which accounts wait.
type line uint8

const (
	noLine    line = iota
	readLight      // for a small frame, by an account that holds next to nothing
	readSmall
	readLarge
	run
	reserveSmall
	reserveLarge
	decode
	lineCount
)

var needOf = [lineCount]Need{
	readLight: Read, readSmall: Read, readLarge: Read,
	run:          Run,
	reserveSmall: Reserve, reserveLarge: Reserve,
	decode: Decode,
}

// ticket is an account's place in a line or, once granted, what it was given there.
type ticket struct {
	cost       int64
	frameBytes int32 // of a reader
	line       line
	granted    bool
}

// Wake names an account's owner, and the need that it should ask for again.
type Wake[T any] struct {
	Owner T
	Need  Need
}

// Serve returns the waiters that can now go on. Call it after freeing memory, and after being
// refused, in case the memory was freed meanwhile.
func (b *Budget[T]) Serve() (wakes []Wake[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wakes = b.serveRunners(wakes)
	for l := readLight; l <= readLarge; l++ {
		wakes = b.serveReaders(wakes, l)
	}
	for l := reserveSmall; l <= decode; l++ {
		for b.lines[l].Len() > 0 && b.grantFirst(l) {
			wakes = append(wakes, Wake[T]{b.pop(l).Owner, needOf[l]})
		}
	}
	return wakes
}

// serveRunners wakes them all. The first may use up the room, and the rest then line up again.
// Reversing the line each time serves it from both ends, so a newcomer does not wait behind every hoarder.
func (b *Budget[T]) serveRunners(wakes []Wake[T]) []Wake[T] {
	u := b.usage()
	for b.lines[run].Len() > 0 && !u.overdrawn(0) {
		a := b.lines[run].PopBack()
		b.waiters.Add(-1)
		*a.ticket(Run) = ticket{}
		wakes = append(wakes, Wake[T]{a.Owner, Run})
	}
	return wakes
}

// serveReaders wakes those that fit, reserving nothing for them, and gives the turn to one that does not.
func (b *Budget[T]) serveReaders(wakes []Wake[T], l line) []Wake[T] {
	u, waiting := b.usage(), &b.lines[l]
	room := u.roomToRead(l)
	for waiting.Len() > 0 && waiting.At(0).ticket(Read).cost <= room {
		a := waiting.At(0)
		room -= a.ticket(Read).cost
		b.cancel(a, Read)
		wakes = append(wakes, Wake[T]{a.Owner, Read})
	}
	if l == readLight || waiting.Len() == 0 || b.turns[l].Load() != nil || !u.allowsTurn(l) {
		return wakes
	}
	// Turns alternate between the smallest frame, so that a modest one does not wait behind a crowd
	// of huge ones, and the longest waiter, so that none starves.
	a := waiting.At(0)
	b.smallestNext[l] = !b.smallestNext[l]
	if b.smallestNext[l] {
		a = smallestFrame(waiting)
	}
	b.cancel(a, Read)
	b.turns[l].Store(a)
	return append(wakes, Wake[T]{a.Owner, Read})
}

func smallestFrame[T any](waiting *fifo.Queue[*Account[T]]) *Account[T] {
	best := waiting.At(0)
	for i := range waiting.Len() {
		if a := waiting.At(i); a.ticket(Read).frameBytes < best.ticket(Read).frameBytes {
			best = a
		}
	}
	return best
}

// acquire asks for something that is granted in order of asking, and then held.
func (b *Budget[T]) acquire(a *Account[T], l line, cost int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := a.ticket(needOf[l])
	if t.granted && t.line == l {
		b.hold(a, t, -1)
		t.cost = int64(cost)
		b.hold(a, t, 1)
		return true
	}
	b.join(a, ticket{line: l, cost: int64(cost)})
	if b.lines[l].At(0) == a && b.grantFirst(l) {
		b.pop(l)
	}
	return t.granted
}

// grantFirst grants the ticket at the front of a line, if it fits.
func (b *Budget[T]) grantFirst(l line) bool {
	u, a := b.usage(), b.lines[l].At(0)
	t := a.ticket(needOf[l])
	if l == decode {
		t.granted = b.decoding == 0 || b.decoding+t.cost <= u.eighths(2)
	} else {
		t.granted = u.allowsReservation(l, t.cost, a.Held())
	}
	if t.granted {
		b.hold(a, t, 1)
	}
	return t.granted
}

// hold counts a granted ticket, or with a sign of -1 stops counting it.
func (b *Budget[T]) hold(a *Account[T], t *ticket, sign int64) {
	if t.line == decode {
		b.decoding += sign * t.cost
	} else {
		b.Add(a, reserved.Sized(int(t.cost)), int(sign*t.cost))
	}
}

// join puts an account in the ticket's line. One that is there already keeps its place.
func (b *Budget[T]) join(a *Account[T], t ticket) {
	need := needOf[t.line]
	if a.ticket(need).line != t.line {
		b.cancel(a, need)
		b.lines[t.line].Push(a)
		b.waiters.Add(1)
	}
	*a.ticket(need) = t
	a.wallet.Load().asked[need] = true
}

func (b *Budget[T]) pop(l line) *Account[T] {
	b.waiters.Add(-1)
	return b.lines[l].Pop()
}

// cancel undoes an account's ticket, if it has one.
func (b *Budget[T]) cancel(a *Account[T], need Need) {
	t := a.ticket(need)
	if t.granted {
		b.hold(a, t, -1)
	} else if t.line != noLine {
		b.lines[t.line].Remove(a)
		b.waiters.Add(-1)
	}
	*t = ticket{}
}
