package planes

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"time"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/requestchannel"
)

// Config describes a server.
type Config struct {
	// Data is the plane that serves clients.
	Data Plane

	// Control, if set, is a second plane for requests that must never wait behind data. The two
	// share no queue, processor, worker or budget.
	Control *Plane

	// Logger is told why connections were closed, at a limited rate. Nil means slog.Default.
	Logger *slog.Logger
}

// Plane is a set of listeners, and the routes and resources behind them.
type Plane struct {
	// Mux holds the routes. Both planes may use the same one.
	Mux *handlers.Mux

	// Listeners are the addresses to bind. There must be at least one.
	Listeners []Listener

	// Limits sizes the plane. The zero value gives the defaults.
	Limits Limits
}

// Listener is an address that a plane accepts connections on.
type Listener struct {
	// Name identifies the listener to handlers and in logs, and must be unique in the server. The
	// default is its plane's name, "data" or "control".
	Name string

	// Network is "tcp" (the default), "tcp4", "tcp6" or "unix".
	Network string

	// Addr is host:port, or a socket's path. Port 0 picks a free port, which [Server.Addr] reports.
	Addr string
}

// Limits sizes a plane: its goroutines, queue, memory and deadlines. Zero in a field means its default.
type Limits = requestchannel.Limits

const (
	dataName    = "data"
	controlName = "control"
)

// defaultLimits returns the defaults for the named plane, other than those that depend on another limit.
func defaultLimits(plane string) Limits {
	l := Limits{
		Processors: 3, Workers: 8, QueuedRequests: 500, BudgetBytes: 256 << 20,
		MaxOverlappingRequests: 16,
		IdleTimeout:            10 * time.Minute,
		ReadTimeout:            30 * time.Second,
		WriteTimeout:           30 * time.Second,
		CloseGrace:             2 * time.Second,
		YieldAfter:             200 * time.Microsecond,
	}
	if plane == controlName {
		l.Processors, l.Workers, l.QueuedRequests, l.BudgetBytes = 1, 1, 20, 64<<20
	}
	return l
}

// resolveLimits fills in the defaults and checks the result.
func resolveLimits(plane string, l Limits) (Limits, error) {
	const longest = time.Duration(math.MaxInt64)
	d := defaultLimits(plane)
	budget := cmp.Or(l.BudgetBytes, d.BudgetBytes)
	l.YieldAfter = cmp.Or(l.YieldAfter, d.YieldAfter)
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
	)
	return l, err
}

func resolve[T int | time.Duration](field string, value *T, fallback, lowest, highest T) error {
	switch *value = cmp.Or(*value, fallback); {
	case *value < lowest:
		return fmt.Errorf("Limits.%s is %v; it must be at least %v, or zero for the default", field, *value, lowest)
	case *value > highest:
		return fmt.Errorf("Limits.%s is %v; it must be at most %v", field, *value, highest)
	}
	return nil
}

func (p *Plane) check() error {
	if p.Mux == nil {
		return errors.New("no Mux is set; make one with handlers.NewMux")
	}
	if len(p.Listeners) == 0 {
		return errors.New("no Listeners are set")
	}
	for _, l := range p.Listeners {
		if l.Addr == "" {
			return errors.New("a listener has no Addr; give host:port, such as 127.0.0.1:9092")
		}
	}
	return nil
}

// planes yields each configured plane with its name, data first.
func (c *Config) planes() iter.Seq2[string, *Plane] {
	return func(yield func(string, *Plane) bool) {
		if yield(dataName, &c.Data) && c.Control != nil {
			yield(controlName, c.Control)
		}
	}
}
