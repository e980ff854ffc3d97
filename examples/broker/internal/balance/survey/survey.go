// Package survey reads what the balancer needs from any Kafka cluster, through the standard APIs.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
)

// A Key names a partition.
type Key struct {
	Topic string
	Index int32
}

// KeyOf returns a partition's Key.
func KeyOf(p *balancer.Partition) Key { return Key{p.Topic, p.Index} }

// Reassignments returns the target of each partition that is being moved.
func Reassignments(ctx context.Context, client kmsg.Requestor) (map[Key][]int32, error) {
	resp, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("listing reassignments: %w", err)
	}
	targets := map[Key][]int32{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			targets[Key{t.Topic, p.Partition}] = slices.DeleteFunc(p.Replicas, func(id int32) bool { return slices.Contains(p.RemovingReplicas, id) })
		}
	}
	return targets, nil
}

// Metadata returns the live brokers and the state of every partition.
func Metadata(ctx context.Context, client kmsg.Requestor) ([]kmsg.MetadataResponseBroker, map[Key]*kmsg.MetadataResponseTopicPartition, error) {
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the cluster's metadata: %w", err)
	}
	partitions := map[Key]*kmsg.MetadataResponseTopicPartition{}
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			if t.Topic != nil && len(p.Replicas) > 0 {
				partitions[Key{*t.Topic, p.Partition}] = &t.Partitions[i]
			}
		}
	}
	return resp.Brokers, partitions, nil
}

// Cluster returns the brokers and partitions in order, with no sizes or rates. A partition that is
// being moved is counted where it is going.
func Cluster(ctx context.Context, client kmsg.Requestor) (*balancer.Cluster, error) {
	moving, err := Reassignments(ctx, client)
	if err != nil {
		return nil, err
	}
	live, partitions, err := Metadata(ctx, client)
	if err != nil {
		return nil, err
	}
	c, brokers := &balancer.Cluster{}, fencedBrokers(ctx, client)
	for _, b := range live {
		brokers[b.NodeID] = balancer.Broker{ID: b.NodeID, Rack: *cmp.Or(b.Rack, new("")), Fenced: brokers[b.NodeID].Fenced}
	}
	for key, state := range partitions {
		p := balancer.Partition{Topic: key.Topic, Index: key.Index, Replicas: state.Replicas}
		if target := moving[key]; len(target) > 0 {
			p.Replicas, p.Pinned = target, "is being reassigned"
		} else if state.Leader < 0 {
			p.Pinned = "has no leader"
		}
		for _, id := range p.Replicas {
			if _, known := brokers[id]; !known {
				brokers[id] = balancer.Broker{ID: id, Fenced: true}
			}
		}
		c.Partitions = append(c.Partitions, p)
	}
	c.Brokers = slices.SortedFunc(maps.Values(brokers), func(a, b balancer.Broker) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(c.Partitions, func(p, q balancer.Partition) int {
		return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Index, q.Index))
	})
	return c, nil
}

// fencedBrokers finds none before Kafka 4.0 (KIP-1073), whose fenced brokers then have no known rack.
func fencedBrokers(ctx context.Context, client kmsg.Requestor) map[int32]balancer.Broker {
	req, fenced := kmsg.NewPtrDescribeClusterRequest(), map[int32]balancer.Broker{}
	req.IncludeFencedBrokers = true
	if resp, err := req.RequestWith(ctx, client); err == nil {
		for _, b := range resp.Brokers {
			if b.IsFenced {
				fenced[b.NodeID] = balancer.Broker{ID: b.NodeID, Rack: *cmp.Or(b.Rack, new("")), Fenced: true}
			}
		}
	}
	return fenced
}
