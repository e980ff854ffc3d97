package servers

import (
	"cmp"
	"runtime"

	"github.com/sluice/sluice/planes/procs"
)

// SetProcs sets GOMAXPROCS as the main function of such a server should. It is
// apart from Start because it affects the whole process.
func SetProcs(cfg Config) error {
	switch cfg.Kind {
	case Sluice, Memory:
		if cfg.Threads == 0 {
			_, err := procs.Set()
			return err
		}
		runtime.GOMAXPROCS(cfg.Threads)
	case Gnet:
		// A loop waiting in the poller keeps its P. With none to spare, the
		// runtime keeps taking them back.
		runtime.GOMAXPROCS(cmp.Or(cfg.Threads, runtime.NumCPU()) + 1)
	case Goroutine, Kfake:
		runtime.GOMAXPROCS(cfg.Threads) // 0 keeps the default
	}
	return nil
}
