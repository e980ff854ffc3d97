package servers

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	readBufferBytes = 4 << 10 // as in bufio
	acceptPause     = 50 * time.Millisecond
)

// listenGoroutine is the server that most Go programmers would write: a
// goroutine for each connection, and one write for each batch of requests read.
func listenGoroutine(addr string, cfg Config) (listener, error) {
	ln, err := net.Listen("tcp", addr)
	if err != nil {
		return listener{}, err
	}
	if cfg.TLS != nil {
		ln = tls.NewListener(ln, cfg.TLS)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := ln.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				slog.Warn("accept failed", "error", err)
				time.Sleep(acceptPause)
				continue
			}
			running.Go(func() { serveConn(ctx, conn, responder{work: cfg.Work}) })
		}
	})
	stop := func() error {
		defer running.Wait()
		cancel()
		return ln.Close()
	}
	return listener{addr: ln.Addr().String(), stop: stop}, nil
}

func serveConn(ctx context.Context, conn net.Conn, r responder) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	in := make([]byte, 0, readBufferBytes)
	var out []byte
	for {
		in = slices.Grow(in, 1) // only a frame larger than the buffer can fill it
		n, err := conn.Read(in[len(in):cap(in)])
		if err != nil {
			return
		}
		replies, rest, err := r.answerAll(out[:0], in[:len(in)+n])
		if len(replies) > 0 {
			if _, err := conn.Write(replies); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
		in, out = append(in[:0], rest...), replies
	}
}
