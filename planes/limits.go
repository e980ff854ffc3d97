package planes

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/sluice/sluice/internal/machine"
	"github.com/sluice/sluice/requestchannel"
)

// Limits sizes a plane: its goroutines, queue, memory and deadlines. Zero in a field means its default.
// Where two defaults are given, the second is the control plane's. [requestchannel.Limits], which is
// the same type, says more about each field.
//
//	Processors                     int                // event loops that read the sockets: half the CPUs, from 2 to 32, or 1
//	Workers                        int                // goroutines that run handlers: one for each CPU but at least 8, or 1
//	QueuedRequests                 int                // connections that wait for a worker: 500 or 20
//	BudgetBytes                    int                // memory in requests and replies: 256 or 64 MiB
//	MaxRequestBytes                int                // the largest frame: 100 MiB, or half the budget
//	MaxOverlappingRequests         int                // unanswered calls on one connection: 16
//	IdleTimeout                    time.Duration      // with nothing to do: 10 minutes
//	ReadTimeout                    time.Duration      // to send the next 64 KiB of a frame: 30 s
//	WriteTimeout                   time.Duration      // to accept the next 64 KiB of replies: 30 s
//	CloseGrace                     time.Duration      // for delayed replies after a client closes: 2 s
//	MaxConnections                 int                // a share of the process's limit on descriptors
//	MaxConnectionsPerAddress       int                // from one IP address: no limit of its own
//	AddressOverrides               map[netip.Addr]int // other counts for some addresses
//	ConnectionsPerSecond           int                // new connections: no limit
//	ConnectionsPerSecondPerAddress int                // new ones from one IP address: no limit
//	MaxHandshakes                  int                // TLS handshakes under way: 1,024 or 128
//	LoginTimeout                   time.Duration      // for PROXY, TLS and SASL together: 10 s
//	MaxLoginBytes                  int                // the largest frame before login: 512 KiB
//	FailedLoginDelay               time.Duration      // before a failed login is answered: 100 ms
//	YieldAfter                     time.Duration      // a busy worker's hold on its thread: 200 µs
//	NoSpin                         bool               // deprecated, and does nothing
type Limits = requestchannel.Limits

// defaultLimits returns the defaults for the named plane, other than those that depend on another limit.
func defaultLimits(plane string) Limits {
	l := Limits{
		Processors: machine.Processors(), Workers: machine.Workers(), QueuedRequests: 500, BudgetBytes: 256 << 20,
		MaxOverlappingRequests: 16,
		IdleTimeout:            10 * time.Minute,
		ReadTimeout:            30 * time.Second,
		WriteTimeout:           30 * time.Second,
		CloseGrace:             2 * time.Second,
		MaxHandshakes:          1024,
		LoginTimeout:           10 * time.Second,
		MaxLoginBytes:          512 << 10,
		FailedLoginDelay:       100 * time.Millisecond,
		YieldAfter:             200 * time.Microsecond,
	}
	if plane == controlName {
		l.Processors, l.Workers, l.QueuedRequests, l.BudgetBytes = 1, 1, 20, 64<<20
		l.MaxHandshakes = 128
	}
	return l
}

// resolveLimits fills in the defaults and checks the result.
func resolveLimits(plane string, l Limits) (Limits, error) {
	const longest = time.Duration(math.MaxInt64)
	d := defaultLimits(plane)
	shares := shareDescriptors(descriptorLimit(), cmp.Or(l.Processors, d.Processors))
	d.MaxConnections = shares.data
	if plane == controlName {
		d.MaxConnections = shares.control
	}
	budget := cmp.Or(l.BudgetBytes, d.BudgetBytes)
	l.YieldAfter = cmp.Or(l.YieldAfter, d.YieldAfter)
	l.FailedLoginDelay = cmp.Or(l.FailedLoginDelay, d.FailedLoginDelay)
	overrides := make(map[netip.Addr]int, len(l.AddressOverrides))
	for address, most := range l.AddressOverrides {
		if !address.IsValid() || most < 0 {
			return l, fmt.Errorf("Limits.AddressOverrides gives %v the count %d; it needs an address and a count of 0 or more", address, most)
		}
		overrides[address.Unmap().WithZone("")] = most
	}
	l.AddressOverrides = overrides
	err := cmp.Or(
		resolve("Processors", &l.Processors, d.Processors, 1, 1024),
		resolve("Workers", &l.Workers, d.Workers, 1, 1<<16),
		resolve("QueuedRequests", &l.QueuedRequests, d.QueuedRequests, 1, math.MaxInt32),
		resolve("BudgetBytes", &l.BudgetBytes, d.BudgetBytes, 1<<20, math.MaxInt),
		resolve("MaxRequestBytes", &l.MaxRequestBytes, min(100<<20, budget/2), 16, min(budget, 1<<30)),
		resolve("MaxOverlappingRequests", &l.MaxOverlappingRequests, d.MaxOverlappingRequests, 1, 1024),
		resolve("IdleTimeout", &l.IdleTimeout, d.IdleTimeout, time.Millisecond, longest),
		resolve("ReadTimeout", &l.ReadTimeout, d.ReadTimeout, time.Millisecond, longest),
		resolve("WriteTimeout", &l.WriteTimeout, d.WriteTimeout, time.Millisecond, longest),
		resolve("CloseGrace", &l.CloseGrace, d.CloseGrace, time.Millisecond, longest),
		resolve("MaxConnections", &l.MaxConnections, d.MaxConnections, 1, math.MaxInt32),
		resolve("ConnectionsPerSecond", &l.ConnectionsPerSecond, 0, 0, math.MaxInt32),
		resolve("ConnectionsPerSecondPerAddress", &l.ConnectionsPerSecondPerAddress, 0, 0, math.MaxInt32),
		resolve("MaxHandshakes", &l.MaxHandshakes, d.MaxHandshakes, 1, 1<<20),
		resolve("LoginTimeout", &l.LoginTimeout, d.LoginTimeout, time.Millisecond, longest),
		resolve("MaxLoginBytes", &l.MaxLoginBytes, d.MaxLoginBytes, 256, 1<<20),
	)
	return l, err
}

func resolve[T int | time.Duration](field string, value *T, fallback, lowest, highest T) error {
	switch *value = cmp.Or(*value, fallback); {
	case *value < lowest:
		return fmt.Errorf("the field Limits.%s is %v; it must be at least %v, or zero for the default", field, *value, lowest)
	case *value > highest:
		return fmt.Errorf("the field Limits.%s is %v; it must be at most %v", field, *value, highest)
	}
	return nil
}
