package servers

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"runtime"
	"sync"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"
)

// gnetServer answers on the event loop that read the request. With no queue and
// no hand-off, it is the limit for anything built on the same poller.
type gnetServer struct {
	gnet.BuiltinEventEngine
	responder responder
	buffers   sync.Pool // of *[]byte, so in effect one for each loop
	booted    chan gnet.Engine
}

func listenGnet(addr string, cfg Config) (listener, error) {
	s := &gnetServer{
		responder: responder{work: cfg.Work},
		buffers:   sync.Pool{New: func() any { return new([]byte) }},
		booted:    make(chan gnet.Engine, 1),
	}
	exited := make(chan error, 1)
	go func() {
		exited <- gnet.Run(s, "tcp://"+addr,
			gnet.WithNumEventLoop(cmp.Or(cfg.Threads, runtime.NumCPU())),
			gnet.WithReuseAddr(true),
			gnet.WithLogger(gnetLogger{}))
	}()

	select {
	case err := <-exited:
		return listener{}, fmt.Errorf("listen on %s: %w", addr, err)
	case engine := <-s.booted:
		stop := func() error {
			// Stop looks for the end only twice a second, so tell it not to wait.
			ctx, cancel := context.WithCancel(context.Background())
			cancel()
			_ = engine.Stop(ctx)
			return <-exited
		}
		bound, err := boundAddr(engine)
		if err != nil {
			return listener{}, cmp.Or(stop(), err)
		}
		return listener{addr: bound, stop: stop}, nil
	}
}

func (s *gnetServer) OnBoot(engine gnet.Engine) gnet.Action {
	s.booted <- engine
	return gnet.None
}

func (s *gnetServer) OnTraffic(c gnet.Conn) gnet.Action {
	// Peek copies all that is buffered, so a large frame is left alone until it is whole.
	if buffered := c.InboundBuffered(); buffered > readBufferBytes {
		prefix, _ := c.Peek(lengthBytes)
		if length := int(binary.BigEndian.Uint32(prefix)); length <= maxFrameBytes && buffered < lengthBytes+length {
			return gnet.None
		}
	}
	in, _ := c.Peek(-1) // fails only if asked for more than is there
	out := s.buffers.Get().(*[]byte)
	defer s.buffers.Put(out)

	replies, rest, err := s.responder.answerAll((*out)[:0], in)
	*out = replies
	if len(replies) > 0 {
		_, _ = c.Discard(len(in) - len(rest))
		if _, err := c.Write(replies); err != nil {
			return gnet.Close
		}
	}
	if err != nil {
		return gnet.Close
	}
	return gnet.None
}

// boundAddr asks the socket, because gnet does not say what port 0 became.
func boundAddr(engine gnet.Engine) (string, error) {
	fd, err := engine.Dup()
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	sockaddr, err := unix.Getsockname(fd)
	if err != nil {
		return "", err
	}
	return socket.SockaddrToTCPOrUnixAddr(sockaddr).String(), nil
}

// gnetLogger replaces gnet's own, which writes to standard output.
type gnetLogger struct{}

func (gnetLogger) Debugf(string, ...any)             {}
func (gnetLogger) Infof(string, ...any)              {}
func (gnetLogger) Warnf(format string, args ...any)  { log.Printf(format, args...) }
func (gnetLogger) Errorf(format string, args ...any) { log.Printf(format, args...) }
func (gnetLogger) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
