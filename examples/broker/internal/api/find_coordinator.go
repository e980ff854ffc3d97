package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// findCoordinator says that there is none. It is served at all because
// librdkafka before 2.11.1 silently drops lz4 unless v0 is advertised. The code
// is not COORDINATOR_NOT_AVAILABLE, which clients would retry for ever.
func findCoordinator(_ context.Context, _ *handlers.Call, req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) error {
	if len(req.CoordinatorKeys) > maxEntries {
		return fmt.Errorf("the request has %d keys; the limit is %d", len(req.CoordinatorKeys), maxEntries)
	}
	message := "consumer groups are not supported by this broker; assign partitions instead"
	if req.CoordinatorType == transactionCoordinator {
		message = "transactions are not supported by this broker"
	}
	resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Port = kerr.UnsupportedVersion.Code, &message, -1, -1
	for _, key := range req.CoordinatorKeys { // from v4 (KIP-699)
		resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, ErrorCode: resp.ErrorCode, ErrorMessage: &message, NodeID: -1, Port: -1,
		})
	}
	return nil
}

const transactionCoordinator = 1

// OffsetsTopic is how the topic that stores groups is made.
type OffsetsTopic struct{ Partitions, ReplicationFactor, SegmentBytes int32 }

func (p *plane) coordinatorRoute() handlers.Route { return handlers.Typed(0, 6, findCoordinator) }
