// Package budget counts a plane's memory and decides who may take more. It does no IO, reads no
// clock and wakes nobody: an account that is refused joins a line, [Budget.Serve] says whom to
// wake, and [Budget.Victims] whom to close.
//
// Small and large transfers wait in separate lines, and the large ones never weigh on the small
// for more than a quarter of the limit. In each class one account at a time has the turn, which
// lets it finish its frame whatever is in use. Without it, half-read frames could fill the budget
// and never free anything. usage.go has the thresholds.
package budget

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/fifo"
)

// Budget is one plane's memory, shared by accounts whose owners are of type T. It is safe for
// concurrent use, and takes its lock only when someone has to wait or reserves.
type Budget[T any] struct {
	used    counters // but for what is on the tabs
	limit   atomic.Int64
	waiters atomic.Int64                              // in all the lines
	turns   [readLarge + 1]atomic.Pointer[Account[T]] // by line

	mu           sync.Mutex
	lines        [lineCount]fifo.Queue[*Account[T]]
	smallestNext [readLarge + 1]bool
	decoding     int64 // the worst cases of the bodies being decoded

	tabs [tabCount]tab
}

// Account is one connection's part of a budget. One goroutine at a time may ask for each Need.
type Account[T any] struct {
	Owner T
	Tab   uint8 // accounts that are charged on the same thread should share one

	held   counters
	wallet atomic.Pointer[wallet] // nil until it first needs a ticket, which keeps idle connections small
}

type wallet struct {
	tickets [needCount]ticket // guarded by Budget.mu
	asked   [needCount]bool   // the asker's: it may have a ticket
}

// ticket needs Budget.mu.
func (a *Account[T]) ticket(need Need) *ticket {
	if a.wallet.Load() == nil {
		a.wallet.Store(new(wallet))
	}
	return &a.wallet.Load().tickets[need]
}

// Held returns all the bytes that the account holds.
func (a *Account[T]) Held() int64 { return a.held.total() }

// Asked reports whether the account has asked for a need since it last left it.
func (a *Account[T]) Asked(need Need) bool {
	w := a.wallet.Load()
	return w != nil && w.asked[need]
}

// Need is something that an account can wait for.
type Need uint8

// The needs. A processor asks to Read, and a worker for the rest.
const (
	Read Need = iota
	Run
	Reserve
	Decode
	needCount
)

// SetLimit changes the limit. Serve afterwards.
func (b *Budget[T]) SetLimit(bytes int) {
	b.limit.Store(int64(bytes))
	for i := range b.tabs { // their shares have changed
		b.used[Frames].Add(b.tabs[i].frames.Swap(0))
		b.used[Results].Add(b.tabs[i].results.Swap(0))
	}
}

// Used returns all the bytes that accounts hold.
func (b *Budget[T]) Used() int64 {
	total := b.used.total()
	for i := range b.tabs {
		total += b.tabs[i].total()
	}
	return total
}

// Contended reports whether any account is waiting.
func (b *Budget[T]) Contended() bool { return b.waiters.Load() > 0 }

func (b *Budget[T]) usage() usage { return b.used.usage(b.limit.Load()) }

func (b *Budget[T]) isLarge(bytes int) bool {
	return IsLarge(bytes) && b.limit.Load() >= leastDividedBytes
}

// Add counts bytes that exist already, and so is never refused. Serve if it returns true, which it
// never does for a positive delta.
func (b *Budget[T]) Add(a *Account[T], kind Kind, delta int) (freed bool) {
	a.held[kind].Add(int64(delta))
	due := b.tabs[a.Tab%tabCount].add(kind, int64(delta), b.limit.Load())
	if due != 0 {
		b.used[kind].Add(due)
	}
	return delta < 0
}

// Spare returns how much more may be taken before so many eighths of the limit are in use.
func (b *Budget[T]) Spare(eighths int64) int64 { return b.limit.Load()/8*eighths - b.used.total() }

// MayRead reports whether a may take cost more bytes for a frame of the given size, which is 0
// until its prefix has arrived.
func (b *Budget[T]) MayRead(a *Account[T], cost, frameBytes int) bool {
	l := readSmall
	switch {
	case b.isLarge(frameBytes):
		l = readLarge
	case frameBytes <= LightBytes && a.Held()+int64(cost) <= LightBytes:
		l = readLight // the start of a frame that cannot be finished there would only clog that half
	}
	u := b.usage()
	if cost == 0 || int64(cost) <= u.roomToRead(l) || b.hasTurn(a) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.join(a, ticket{line: l, cost: int64(cost), frameBytes: int32(frameBytes)})
	return false
}

func (b *Budget[T]) hasTurn(a *Account[T]) bool {
	return b.turns[readSmall].Load() == a || b.turns[readLarge].Load() == a
}

// EndTurn takes the turn from a, unless it is the turn for the unfinished frame of the given size,
// which is 0 if there is none. Serve if it returns true.
func (b *Budget[T]) EndTurn(a *Account[T], unfinishedBytes int) bool {
	if !b.hasTurn(a) {
		return false
	}
	large := b.isLarge(unfinishedBytes)
	endedSmall := (unfinishedBytes == 0 || large) && b.turns[readSmall].CompareAndSwap(a, nil)
	endedLarge := !large && b.turns[readLarge].CompareAndSwap(a, nil)
	return endedSmall || endedLarge
}

// Claim is a call's case for running while the budget is short.
type Claim uint8

const (
	// Ordinary calls wait.
	Ordinary Claim = iota
	// Modest calls are small and likely to have small replies. They may use the last of the budget.
	Modest
	// Unblocking calls hold back their connection's other replies, and are not held up by those.
	Unblocking
)

// MayRun reports whether a handler or a delayed function may run.
func (b *Budget[T]) MayRun(a *Account[T], claim Claim) bool {
	if b.used.replies() <= b.limit.Load()/4 { // far from overdrawn, as it nearly always is
		return true
	}
	u := b.usage()
	var disregarded int64
	switch claim {
	case Modest:
		disregarded = u.eighths(3)
	case Unblocking:
		disregarded = a.Held()
	}
	if !u.overdrawn(disregarded) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.join(a, ticket{line: run})
	return false
}

// MayReserve reports whether a has been given room for a reply, which counts as held until Leave.
// An account has one reservation: asking again changes its size, and keeps its place.
func (b *Budget[T]) MayReserve(a *Account[T], bytes int) bool {
	if b.isLarge(bytes) {
		return b.acquire(a, reserveLarge, bytes)
	}
	return b.acquire(a, reserveSmall, bytes)
}

// LargeRepliesOverflow reports whether large replies hold more than reservations would be given.
func (b *Budget[T]) LargeRepliesOverflow() bool {
	u := b.usage()
	return u.large.replies() > u.eighths(4)
}

// MayDecode reports whether a may decode a body that can allocate cost bytes, until Leave. What it
// really needs is known only afterwards, so bodies are admitted at their worst case.
func (b *Budget[T]) MayDecode(a *Account[T], cost int) bool { return b.acquire(a, decode, cost) }

// Leave gives up a's place in the line for a need, or what it was granted. Serve if it returns true.
func (b *Budget[T]) Leave(a *Account[T], need Need) bool {
	if !a.Asked(need) {
		return false
	}
	a.wallet.Load().asked[need] = false
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cancel(a, need)
	return true
}
