package reactor

import (
	"errors"
	"os"
	"syscall"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// event is what the kernel reports about a socket, the same on epoll and kqueue.
type event struct {
	readable, writable bool
	peerClosed         bool // the client has sent its last byte
	failed             bool // the connection has been reset
}

// poller holds every call to gnet's poller.
//
// Other goroutines wake it through a pipe, not through Trigger: gnet runs triggered tasks until
// none is left, so a task that asks for another turn would keep the sockets from being polled.
type poller struct {
	netpoll *netpoll.Poller
	pipe    [2]int
}

func openPoller() (*poller, error) {
	np, err := netpoll.OpenPoller()
	if err != nil {
		return nil, err
	}
	p := &poller{netpoll: np}
	if err := p.openPipe(); err != nil {
		_ = np.Close()
		return nil, os.NewSyscallError("pipe", err)
	}
	err = errors.Join(
		unix.SetNonblock(p.pipe[0], true),
		unix.SetNonblock(p.pipe[1], true),
		np.AddRead(&netpoll.PollAttachment{FD: p.pipe[0]}, false))
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *poller) openPipe() error {
	syscall.ForkLock.RLock() // macOS has no pipe2
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(p.pipe[:]); err != nil {
		return err
	}
	unix.CloseOnExec(p.pipe[0])
	unix.CloseOnExec(p.pipe[1])
	return nil
}

// add registers a socket once and for all, edge-triggered. Pausing it is then just not reading.
func (p *poller) add(fd int) error {
	return p.netpoll.AddReadWrite(&netpoll.PollAttachment{FD: fd}, true)
}

// remove comes before close, because a child process that is being started may hold a copy of the
// descriptor, and epoll would then go on reporting it.
func (p *poller) remove(fd int) { _ = p.netpoll.Delete(fd) }

// wake makes run call onWake. A full pipe means that it is about to.
func (p *poller) wake() { _, _ = unix.Write(p.pipe[1], []byte{0}) }

// run reports events until onWake returns false.
func (p *poller) run(onEvent func(fd int, ev event), onWake func() bool) error {
	drained := make([]byte, 1024)
	err := p.netpoll.Polling(func(fd int, kind netpoll.IOEvent, flags netpoll.IOFlags) error {
		if fd != p.pipe[0] {
			onEvent(fd, eventOf(kind, flags))
			return nil
		}
		_, _ = unix.Read(fd, drained)
		if !onWake() {
			return gneterrors.ErrEngineShutdown
		}
		return nil
	})
	if errors.Is(err, gneterrors.ErrEngineShutdown) {
		return nil
	}
	return err
}

func (p *poller) close() {
	_ = p.netpoll.Close()
	_ = unix.Close(p.pipe[0])
	_ = unix.Close(p.pipe[1])
}
