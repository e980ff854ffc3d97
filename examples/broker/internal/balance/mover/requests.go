package mover

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/survey"
)

// serverTimeoutMillis is under finishTimeout, so that a server that times out can say so.
const serverTimeoutMillis = 15_000

func refusalOf(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil {
		return fmt.Errorf("%w (%.300q)", err, *message)
	}
	return err
}

// reassign gives each partition the replicas that target returns, where nil cancels a move.
func reassign(ctx context.Context, client kmsg.Requestor, changes []balancer.Change, target func(balancer.Change) []int32) (map[survey.Key]error, error) {
	req, byTopic := kmsg.NewPtrAlterPartitionAssignmentsRequest(), map[string][]kmsg.AlterPartitionAssignmentsRequestTopicPartition{}
	for _, c := range changes {
		byTopic[c.Topic] = append(byTopic[c.Topic], kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: c.Index, Replicas: target(c)})
	}
	for topic, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic, Partitions: partitions})
	}
	req.TimeoutMillis = serverTimeoutMillis
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	refusals := map[survey.Key]error{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				refusals[survey.Key{Topic: t.Topic, Index: p.Partition}] = refusalOf(p.ErrorCode, p.ErrorMessage)
			}
		}
	}
	return refusals, refusalOf(resp.ErrorCode, resp.ErrorMessage)
}

// elect holds preferred elections until the metadata shows every change made, and every partition
// led by its first replica if that is in sync. It gives up when it has come no nearer for a while.
func (m *mover) elect(ctx context.Context) (unmet error) {
	for fewest, nearerAt := math.MaxInt, time.Now(); time.Since(nearerAt) < finishTimeout; time.Sleep(pollInterval) {
		if ctx.Err() != nil {
			return fmt.Errorf("%w after the moves, while holding elections", ErrInterrupted)
		}
		_, states, err := survey.Metadata(ctx, m.client)
		if err != nil {
			unmet = cmp.Or(unmet, err)
			continue
		}
		unmet = nil
		for _, c := range m.done {
			if p := states[survey.KeyOf(c.Partition)]; p != nil && !slices.Equal(p.Replicas, c.Target) {
				unmet = fmt.Errorf("%v is on %v and not %v: something else has cancelled or replaced its move", c.Partition, p.Replicas, c.Target)
			}
		}
		byTopic, count := map[string][]int32{}, 0
		for key, p := range states {
			if p.Leader >= 0 && p.Leader != p.Replicas[0] && slices.Contains(p.ISR, p.Replicas[0]) {
				if count++; count <= perRequest {
					byTopic[key.Topic] = append(byTopic[key.Topic], key.Index)
				}
			}
		}
		if count < fewest {
			fewest, nearerAt = count, time.Now()
		}
		if count > 0 {
			unmet = cmp.Or(unmet, m.prefer(ctx, byTopic), fmt.Errorf("%d partitions are not led by their first replicas", count))
		}
		if unmet == nil {
			break
		}
	}
	return unmet
}

// prefer leaves each partition's outcome to be seen in the metadata.
func (m *mover) prefer(ctx context.Context, byTopic map[string][]int32) error {
	req := &kmsg.ElectLeadersRequest{TimeoutMillis: serverTimeoutMillis}
	for topic, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: partitions})
	}
	resp, err := req.RequestWith(ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("holding preferred elections: %w", err)
	}
	return nil
}
