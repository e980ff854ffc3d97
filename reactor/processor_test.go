package reactor

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/requestchannel"
)

// The test plays the poller, since only kqueue makes such a round: a socket's end for reading, the
// wake-up, and the same socket's end for writing.
func TestRoundThatHoldsADescriptorTwiceDoesNotHarmItsNextSocket(t *testing.T) {
	limits := requestchannel.Limits{QueuedRequests: 1, BudgetBytes: 1 << 20, IdleTimeout: time.Hour}
	r, err := New(requestchannel.New(limits, nil, slog.New(slog.DiscardHandler)), nil)
	require.NoError(t, err)
	poller, err := openPoller()
	require.NoError(t, err)
	defer poller.close()
	p := &processor{reactor: r, poller: poller, agenda: requestchannel.NewAgenda(func() {})}
	p.thread = r.channel.NewThread(p.agenda, nil, p.resume)
	p.scratch, p.attended = make([]byte, scratchBytes), make([]*requestchannel.Conn, 0, attendedPerTurn)
	accept := func() (s *socket, client int) {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		require.NoError(t, err)
		require.NoError(t, unix.SetNonblock(fds[0], true))
		s = &socket{fd: fds[0], drainBytes: notDraining, state: stateOpen}
		s.conn = r.channel.NewConn(requestchannel.Peer{}, s, p.agenda, requestchannel.Established|requestchannel.LoggedIn)
		r.sockets.Add(1)
		s.conn.Open()
		return s, fds[1]
	}
	old, client := accept()
	p.onWake()
	require.NoError(t, unix.Close(client))

	p.onEvent(old.fd, event{readable: true, peerClosed: true})
	fresh, client := accept() // which has the lowest free descriptor
	defer unix.Close(client)
	p.onWake()
	p.onEvent(old.fd, event{readable: true, writable: true, failed: true})

	assert.Equal(t, stateClosed, old.state)
	assert.Zero(t, fresh.conn.Flags()&requestchannel.Disconnected)
	p.close(fresh)
}

func TestRecordScannerFollowsRecordsInPiecesOfAnySize(t *testing.T) {
	stream := append([]byte("\x17\x03\x03\x00\x02ab\x17\x03\x03\x00\x00\x17\x03\x03\x01\x00"), make([]byte, 56)...)
	for size := 1; size <= len(stream); size++ {
		var r recordScanner
		for rest := stream; len(rest) > 0; rest = rest[min(size, len(rest)):] {
			r.scan(rest[:min(size, len(rest))])
		}
		require.Equal(t, recordScanner{length: 256, missing: 200}, r)
	}
}
