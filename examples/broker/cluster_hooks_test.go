package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/node"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/examples/broker/internal/testkit/faultydisk"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups"
)

// Only the test binary has these hooks. They misbehave inside a real broker's data workers.
const (
	// stallingClient's requests hold their workers until the process gets SIGUSR1.
	stallingClient = "stall"

	// costlyClient's requests each burn a few milliseconds of CPU.
	costlyClient = "costly"

	// plantedBug, in the environment, names one of the bugs below.
	plantedBug = "SLUICE_TEST_BUG"
)

const (
	earlyAcknowledgement = "early acknowledgement" // of acks=all, before replicating
	missingSync          = "missing sync"          // of segments
	trustedShortLog      = "trusted short log"     // by taking a restarted machine for a killed process
	ignoredAbort         = "ignored abort"         // by a broker that is sent its marker, and writes a commit
	lostMarker           = "lost marker"           // of an abort, though its coordinator is told that it was written
)

// spoilAborts logs each time that the bug strikes a partition of records.
func spoilAborts(bug string, req *kmsg.WriteTxnMarkersRequest) {
	for i, m := range req.Markers {
		if m.Committed || m.Topics[0].Topic == groups.OffsetsTopic {
			continue
		}
		switch {
		case bug == ignoredAbort:
			req.Markers[i].Committed = true
		case bug == lostMarker && m.TransactionVersion >= 2: // in the same epoch, the next marker would stand in
			req.Markers[i].ProducerID += 1 << 40
		default:
			continue
		}
		fmt.Fprintln(os.Stderr, bug)
	}
}

type withoutSegmentSyncs struct{ durable.Disk }

func (d withoutSegmentSyncs) Sync(file *os.File) error {
	if filepath.Ext(file.Name()) == ".log" {
		return nil
	}
	return d.Disk.Sync(file)
}

func init() {
	if os.Getenv(asBroker) == "" {
		return
	}
	if disk := faultydisk.Attach(); disk != nil {
		datadir.BootID = disk.BootID
	}
	bug := os.Getenv(plantedBug)
	switch bug {
	case missingSync:
		durable.Device = withoutSegmentSyncs{durable.Device}
	case trustedShortLog:
		datadir.BootID = func() string { return "always the same" }
	}
	released, _ := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	ballast := sync.OnceValue(func() []byte { return make([]byte, 2<<20) })
	node.DataMiddleware = append(node.DataMiddleware, func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			switch c.ClientID() {
			case stallingClient:
				<-released.Done()
			case costlyClient:
				sha256.Sum256(ballast())
			}
			if produce, ok := c.Request().(*kmsg.ProduceRequest); ok && bug == earlyAcknowledgement {
				produce.Acks = clustertest.AcksLeader
			}
			if markers, ok := c.Request().(*kmsg.WriteTxnMarkersRequest); ok {
				spoilAborts(bug, markers)
			}
			return next(ctx, c)
		}
	})
}

// nodeCommand runs the test binary as a broker, with additions to its environment.
func nodeCommand(t testing.TB, env ...string) func(flags ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	return func(flags ...string) *exec.Cmd {
		cmd := exec.Command(self, flags...)
		cmd.Env = append(append(os.Environ(), asBroker+"=1"), env...)
		_, err := cmd.StdinPipe()
		require.NoError(t, err)
		return cmd
	}
}

// threeNodes are 1, 2 and 3, each both a voter and a broker.
func threeNodes(t testing.TB, settings ...string) clustertest.Config {
	return clustertest.Config{Command: nodeCommand(t), Voters: []int32{1, 2, 3}, Brokers: []int32{1, 2, 3}, Settings: settings}
}

// oneController is node 9, with brokers 0, 1 and 2.
func oneController(t testing.TB, settings ...string) clustertest.Config {
	return clustertest.Config{Command: nodeCommand(t), Voters: []int32{9}, Brokers: []int32{0, 1, 2}, Settings: settings}
}

// isFullRun asks for the forms of tests that take minutes.
func isFullRun() bool { return os.Getenv("SLUICE_FULL") != "" }
