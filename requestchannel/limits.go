package requestchannel

import (
	"net/netip"
	"time"
)

// Limits sizes one plane. Zero in any field means its default, which is a bound for everything but
// the connection rates. Where two defaults are given, the second is the control plane's.
type Limits struct {
	// Processors is the number of event loops that read the sockets: half the CPUs, from 2 to 32, or 1.
	// A light load is gathered on few of them.
	Processors int

	// Workers is the number of goroutines that run handlers: one for each CPU but at least 8, or 1.
	Workers int

	// QueuedRequests is the length of the request queue: 500 or 20. An entry is a connection with
	// its ready requests. While the queue is full, connections wait their turn unread.
	QueuedRequests int

	// BudgetBytes bounds the memory in frames, decoded requests and unsent replies: 256 MiB or
	// 64 MiB, and at least 1 MiB. As it fills, reading pauses and stalled holders are closed.
	BudgetBytes int

	// MaxRequestBytes is the largest frame, without its length prefix: 100 MiB, or half the budget
	// if that is less. A larger one closes its connection. Routes have lower caps of their own.
	MaxRequestBytes int

	// MaxOverlappingRequests is how many calls on overlapping routes one connection may have
	// unanswered: 16.
	MaxOverlappingRequests int

	// IdleTimeout closes a connection that has had nothing to do for this long: 10 minutes.
	IdleTimeout time.Duration

	// ReadTimeout closes a connection that takes longer than this to finish a frame it has begun,
	// or to send the next 64 KiB of it: 30 seconds.
	ReadTimeout time.Duration

	// WriteTimeout closes a connection that takes longer than this to accept the replies waiting
	// for it, or the next 64 KiB of them: 30 seconds.
	WriteTimeout time.Duration

	// CloseGrace is how long a delayed reply is waited for once the client has closed or
	// half-closed its connection: 2 seconds.
	CloseGrace time.Duration

	// MaxConnections is how many connections the plane holds. Further ones wait in the kernel's
	// backlog. The control plane's default is a sixteenth of the process's limit on descriptors, up to
	// 10,000. The data plane's, up to 1,000,000, leaves that, and for the program's own files a quarter
	// of the limit, up to 4,096.
	MaxConnections int

	// MaxConnectionsPerAddress is how many connections one IP address may hold; a further one is
	// closed. By default only MaxConnections bounds it. Negative admits only the addresses in AddressOverrides.
	MaxConnectionsPerAddress int

	// AddressOverrides replaces MaxConnectionsPerAddress for some addresses. Here zero means none.
	AddressOverrides map[netip.Addr]int

	// ConnectionsPerSecond paces the plane's acceptors, with bursts of a second's worth.
	// Zero leaves them unpaced.
	ConnectionsPerSecond int

	// ConnectionsPerSecondPerAddress is the same for one IP address. A connection above it is held
	// unread for up to a second and closed. Zero sets no rate.
	ConnectionsPerSecondPerAddress int

	// MaxHandshakes is how many TLS handshakes may be under way: 1,024 or 128. At the bound, the one
	// that has waited longest for its client, and for at least 100 ms, makes way for a new one.
	MaxHandshakes int

	// LoginTimeout is the time allowed for the PROXY header, the TLS handshake and SASL together:
	// 10 seconds.
	LoginTimeout time.Duration

	// MaxLoginBytes is the largest frame before SASL has succeeded: 512 KiB.
	MaxLoginBytes int

	// FailedLoginDelay holds back the answer to a failed login: 100 ms. Negative means no delay.
	FailedLoginDelay time.Duration

	// YieldAfter is how long a busy worker runs before it lets other goroutines, such as the
	// control plane's, have its thread: 200 microseconds. Negative means never.
	YieldAfter time.Duration

	// NoSpin does nothing.
	//
	// Deprecated: No thread ever spins.
	NoSpin bool
}
