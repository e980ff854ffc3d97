package budget

import "sync/atomic"

const (
	// LightBytes is what a connection may hold and still use the budget's second half.
	LightBytes = 16 << 10

	// smallBytes is the largest small frame or reply: a mebibyte of records, and their headers.
	smallBytes = 1<<20 + 64<<10

	// leastDividedBytes is the least budget whose quarter holds the buffer of any small frame.
	// A lesser one treats everything as small.
	leastDividedBytes = 8 << 20
)

// IsLarge reports whether a frame or a reply of this size takes turns with others like it.
func IsLarge(bytes int) bool { return bytes > smallBytes }

// Kind says what some bytes are held for.
type Kind uint8

// The kinds. Each has a large counterpart, which [Kind.Sized] gives.
const (
	Partial  Kind = iota // an incomplete frame
	Frames               // whole frames, which running a handler frees
	Results              // unsent replies, decoded requests, parked calls and TLS records
	reserved             // replies that are still to be built
	kinds
)

// Sized returns the kind for the bytes of a frame or a reply whose full size is given.
func (k Kind) Sized(bytes int) Kind {
	if IsLarge(bytes) {
		return k + kinds
	}
	return k
}

// counters is the bytes of each kind. One count for each makes a charge a single write.
type counters [2 * kinds]atomic.Int64

// share is the bytes of one size class.
type share struct{ partial, frames, results, reserved int64 }

func (s share) replies() int64 { return s.results + s.reserved }
func (s share) total() int64   { return s.partial + s.frames + s.replies() }

func (c *counters) share(from Kind) share {
	return share{c[from+Partial].Load(), c[from+Frames].Load(), c[from+Results].Load(), c[from+reserved].Load()}
}

func (c *counters) total() int64 { return c.share(0).total() + c.share(kinds).total() }

func (c *counters) replies() int64 {
	return c[Results].Load() + c[reserved].Load() + c[kinds+Results].Load() + c[kinds+reserved].Load()
}

// usage is a reading of some counters against a limit. Its methods are the budget's rules.
type usage struct {
	limit        int64
	small, large share
}

func (c *counters) usage(limit int64) usage {
	small, large := c.share(0), c.share(kinds)
	if limit >= leastDividedBytes {
		return usage{limit, small, large}
	}
	return usage{limit: limit, small: share{
		small.partial + large.partial, small.frames + large.frames,
		small.results + large.results, small.reserved + large.reserved,
	}}
}

func (u *usage) eighths(n int64) int64 { return u.limit / 8 * n }

func (u *usage) total() int64 { return u.small.total() + u.large.total() }

// largeWeight is as much of the large transfers as small ones ever notice.
func (u *usage) largeWeight() int64 { return min(u.large.total(), u.eighths(2)) }

// felt is how full the budget is for small frames and replies.
func (u *usage) felt() int64 { return u.small.total() + u.largeWeight() }

// overdrawn reports whether handlers must wait, leaving some bytes out of account. Frames alone
// must not stop handlers, because only running them frees frames.
func (u *usage) overdrawn(disregarded int64) bool {
	return u.small.replies() > u.eighths(2) && u.felt()-disregarded > u.eighths(5)
}

// roomToRead returns how much those in a line may read between them, without a turn.
func (u *usage) roomToRead(l line) int64 {
	switch l {
	case readLight:
		return u.eighths(8) - u.felt()
	case readSmall:
		return u.eighths(4) - u.felt()
	default:
		return u.eighths(4) - u.total()
	}
}

// allowsTurn holds a line's next turn back while whole frames pile up, since running those frees memory.
func (u *usage) allowsTurn(l line) bool {
	if l == readSmall {
		return u.felt() <= u.eighths(5) || (u.felt() <= u.eighths(8) && u.small.frames <= u.eighths(1))
	}
	// A run of large replies must not keep large frames out for good.
	excessReplies := max(u.large.replies()-u.eighths(2), 0)
	return u.large.frames == 0 || u.total()-excessReplies <= u.eighths(5)
}

// allowsReservation lets one of any size in alone, so that none waits for ever.
func (u *usage) allowsReservation(l line, bytes, ownBytes int64) bool {
	if l == reserveSmall {
		return !u.overdrawn(ownBytes) && (u.small.reserved == 0 || u.small.reserved+bytes <= u.eighths(1))
	}
	replies := u.large.replies()
	return replies == 0 || (replies+bytes <= u.eighths(4) && u.total()+bytes <= u.eighths(6))
}
