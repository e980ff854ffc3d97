package member

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// maxSilence is several of the replies that a controller sends every node, however idle the cluster.
const maxSilence = 5 * controller.MaxFetchWait

// HasController reports whether a controller has answered this node lately.
func (m *Member) HasController() bool {
	m.finder.mu.Lock()
	defer m.finder.mu.Unlock()
	return time.Since(m.finder.foundAt) < maxSilence
}

// TakeAttendance returns the nodes that are running now, and an image that is no older.
func (ch *Channel) TakeAttendance(ctx context.Context) (controller.Attendance, *metadata.Image, error) {
	m := ch.member
	if level := m.Image().Level(); level < metadata.SecondLevel {
		return controller.Attendance{}, nil, reject.With(kerr.UnsupportedVersion,
			"the check needs feature level %d and the cluster is at %d", metadata.SecondLevel, level)
	}
	found, err := call(ctx, ch, controller.TakeAttendance, 2*m.options.SessionTimeout, &struct{}{})
	if err != nil {
		return found, nil, err
	}
	image, err := m.awaitVersion(ctx, found.Version)
	return found, image, err
}
