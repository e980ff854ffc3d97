package planes_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/planes"
)

func TestRunningOutOfDescriptorsPausesAcceptingAndRecovers(t *testing.T) {
	const descriptors = 64
	c := startChild(t, childSettings{Descriptors: descriptors})
	var clients []*wire
	for range 2 * descriptors {
		w := dial(t, c.data)
		w.send(request(echoKey, 1, ""))
		clients = append(clients, w)
	}
	require.Eventually(t, func() bool { return strings.Contains(c.log.String(), "too many open files") }, patience, pollInterval)
	assert.Less(t, c.stats().Connections, descriptors)

	for _, w := range clients { // each close makes room for one from the backlog
		w.reply(1)
		require.NoError(t, w.Close())
	}
	dial(t, c.data).expectServed()
}

func TestExemptListenerLeavesTheProgramItsDescriptors(t *testing.T) {
	const limit, dataShare, spareShare = 256, 112, 16
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	srv := func() *frontEnd { // the shares are fixed when the server starts
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: usual.Max}))
		defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }()
		cfg := configFor(planes.Listener{}, planes.Listener{Name: "exempt", Exempt: true})
		cfg.Data.Limits.Processors = 3
		return serveFrontEnd(t, cfg)
	}()
	for range dataShare {
		srv.dial().expectServed()
	}
	var last *wire
	for range spareShare {
		last = srv.dialListener("exempt")
		last.expectServed()
	}
	waiting := srv.dialListener("exempt")
	srv.await("the acceptor waits", func(p planes.PlaneStats) bool { return p.AcceptorBlocked > 0 })
	assert.Equal(t, dataShare+spareShare, srv.Snapshot().Data.Connections)
	require.NoError(t, last.Close())
	waiting.expectServed()
}
