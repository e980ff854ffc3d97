package member

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/reactor/client"
)

// A voter closes the connection on too large a frame, which would look like its being down.
func TestAnOversizedChangeIsRefusedBeforeItIsSent(t *testing.T) {
	ctx, giveUp := context.WithTimeout(t.Context(), time.Minute)
	defer giveUp()
	m := New(Options{NodeID: 2, Voters: []quorum.Voter{{ID: 1}}, Logger: slog.New(slog.DiscardHandler), Network: &rpc.Network{
		ClusterID: func() string { return "" },
		Dial: func(context.Context, string) (*client.Conn, error) {
			giveUp()
			return nil, net.ErrClosed
		},
	}})
	defer m.Close()
	_, err := m.NewChannel().Propose(ctx, &metadata.Command{CreateTopics: []metadata.NewTopic{{Name: strings.Repeat("t", 2*quorum.MaxEntryBytes)}}})
	assert.ErrorIs(t, err, kerr.PolicyViolation)
}
