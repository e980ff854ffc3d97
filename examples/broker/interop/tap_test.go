package interop

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

// A tap relays a broker's connections unchanged, and counts consumers' fetches.
type tap struct {
	addr string

	fetches atomic.Int64

	// An incremental fetch continues a session (KIP-227). A silent one also names no partition, and has an epoch
	// which shows that the broker accepted the incremental one before it.
	incremental, silent atomic.Int64
}

func startTap(t *testing.T, broker string) *tap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &tap{addr: listener.Addr().String()}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.relay(t, caller, broker) })
		}
	})
	return p
}

func (p *tap) relay(t *testing.T, caller net.Conn, broker string) {
	defer caller.Close()
	callee, err := net.Dial("tcp", broker)
	if err != nil {
		return
	}
	defer callee.Close()
	defer context.AfterFunc(t.Context(), func() { _ = callee.Close() })()
	go func() {
		_, _ = io.Copy(caller, callee)
		_ = caller.Close()
	}()
	requests := io.TeeReader(caller, callee)
	for {
		var size uint32
		if binary.Read(requests, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(requests, frame); err != nil {
			return
		}
		assert.NoError(t, p.count(frame))
	}
}

func (p *tap) count(frame []byte) error {
	key, version, err := protocol.PeekAPI(frame)
	if err != nil || key != kmsg.Fetch.Int16() {
		return err
	}
	req := &kmsg.FetchRequest{Version: version}
	header, body, err := protocol.ParseRequestHeader(frame, req.IsFlexible())
	if err != nil || bytes.HasPrefix(header.ClientID, []byte("sluice-node-")) {
		return err
	}
	if err := req.ReadFrom(body); err != nil {
		return err
	}
	p.fetches.Add(1)
	if req.SessionID != 0 && req.SessionEpoch > 0 {
		p.incremental.Add(1)
		if req.SessionEpoch > 1 && len(req.Topics) == 0 {
			p.silent.Add(1)
		}
	}
	return nil
}
