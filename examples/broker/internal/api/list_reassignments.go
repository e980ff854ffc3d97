package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// listReassignments reports that none is in progress, since replicas never move. Kafka's topic tool
// asks whenever it describes a topic.
func listReassignments(context.Context, *call, *kmsg.ListPartitionReassignmentsRequest, *kmsg.ListPartitionReassignmentsResponse) error {
	return nil
}
