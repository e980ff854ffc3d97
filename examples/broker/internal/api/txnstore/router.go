// Package txnstore runs the library's transaction coordinator on the partitions of the state topic that this broker
// leads, and carries verifications and markers to whichever broker must answer them.
package txnstore

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/api/journals"
	"github.com/sluice/sluice/examples/broker/internal/api/recordapi"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/journal"
	rules "github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/transactions"
	"github.com/sluice/sluice/reactor/client"
)

// Options are what a [Router] needs.
type Options struct {
	NodeID   int32
	Replicas *replica.Manager
	Groups   *groups.Coordinator
	Limits   transactions.Limits
	Logger   *slog.Logger
	// Dial connects to another broker's inter-broker listener.
	Dial func(ctx context.Context, addr string) (*client.Conn, error)
}

// A Router is a broker's coordinator, with the means to reach the others and every partition. It is both a
// [transactions.Cluster] and a [rules.Transactions].
type Router struct {
	*transactions.Coordinator
	opts  Options
	local rules.Options

	// A verification may wait for markers, so the two never share a connection.
	verifications *courier[rules.Verification]
	markers       *courier[marking]
}

// New must be called before the replicas are first given an image. Close the router before the groups and replicas.
func New(opts Options) (_ *Router, err error) {
	r := &Router{
		opts: opts, verifications: newCourier(opts.Dial, sendVerifications), markers: newCourier(opts.Dial, sendMarkers),
	}
	r.Coordinator, err = transactions.New(transactions.Options{
		Cluster: r, Limits: opts.Limits, Logger: opts.Logger, Enabled: r.enabled,
	})
	if err != nil {
		return nil, err
	}
	r.local = recordapi.MarkerOptions(opts.Replicas, r, opts.Logger)
	journals.Follow(opts.Replicas, transactions.StateTopic, opts.Logger,
		func(index int32, count int, epoch int32, j journal.Journal) { r.Lead(index, count, epoch, j) }, r.Resign)
	return r, nil
}

// Close stops the coordinator, and closes the connections to other brokers.
func (r *Router) Close() {
	r.Coordinator.Close()
	r.verifications.close()
	r.markers.close()
}

func (r *Router) enabled() bool {
	image := r.opts.Replicas.Image()
	return image != nil && image.Level() >= metadata.SecondLevel
}

// Partitions implements [transactions.Cluster].
func (r *Router) Partitions(topic string) int {
	if t := r.opts.Replicas.Image().Topic(topic); t != nil {
		return len(t.Partitions)
	}
	return 0
}

// NewProducerID implements [transactions.Cluster].
func (r *Router) NewProducerID() (int64, bool) { return r.opts.Replicas.TakeProducerID() }

// MarkOffsets implements [rules.Transactions].
func (r *Router) MarkOffsets(ctx context.Context, partition int32, m rules.Marker) error {
	return r.opts.Groups.MarkOffsets(ctx, partition, m)
}

// Verify implements [rules.Transactions].
func (r *Router) Verify(ctx context.Context, v rules.Verification) []error {
	if !r.enabled() {
		return slices.Repeat([]error{kerr.UnsupportedForMessageFormat}, len(v.Partitions))
	}
	shard := rules.TopicPartition{Topic: transactions.StateTopic}
	shard.Partition = groups.ShardOf(v.TransactionalID, max(r.Partitions(shard.Topic), 1))
	to := leaderOf(r.opts.Replicas.Image(), shard)
	if to.id == r.opts.NodeID {
		return r.Coordinator.Verify(ctx, v)
	}
	codes, ok := r.verifications.deliver(ctx, to, v, len(v.Partitions))
	if !ok {
		return slices.Repeat([]error{kerr.CoordinatorNotAvailable}, len(v.Partitions))
	}
	if !slices.ContainsFunc(codes, func(code int16) bool { return code != 0 }) {
		return nil
	}
	results := make([]error, len(codes))
	for i, code := range codes {
		results[i] = kerr.ErrorForCode(code)
	}
	return results
}

// WriteMarkers implements [transactions.Cluster].
func (r *Router) WriteMarkers(ctx context.Context, m rules.Marker, partitions []rules.TopicPartition) []int16 {
	image, byLeader := r.opts.Replicas.Image(), map[peer][]int{}
	for i, p := range partitions {
		to := leaderOf(image, p)
		byLeader[to] = append(byLeader[to], i)
	}
	codes := make([]int16, len(partitions))
	var writes sync.WaitGroup
	for to, indexes := range byLeader {
		writes.Go(func() {
			led := make([]rules.TopicPartition, len(indexes))
			for j, i := range indexes {
				led[j] = partitions[i]
			}
			for j, code := range r.writeMarkersAt(ctx, to, marking{m, led}) {
				codes[indexes[j]] = code
			}
		})
	}
	writes.Wait()
	return codes
}

func (r *Router) writeMarkersAt(ctx context.Context, to peer, m marking) []int16 {
	if to.id == r.opts.NodeID {
		return rules.WriteMarkers(ctx, r.local, m.Marker, m.partitions)
	}
	if codes, ok := r.markers.deliver(ctx, to, m, len(m.partitions)); ok {
		return codes
	}
	return slices.Repeat([]int16{kerr.LeaderNotAvailable.Code}, len(m.partitions))
}

// A peer is a broker and its inter-broker address, which is empty if it is not known.
type peer struct {
	id   int32
	addr string
}

func leaderOf(image *metadata.Image, p rules.TopicPartition) peer {
	t := image.Topic(p.Topic)
	if t == nil || int(p.Partition) >= len(t.Partitions) {
		return peer{id: metadata.NoLeader}
	}
	id := t.Partitions[p.Partition].Leader
	leader, _ := image.Broker(id)
	return peer{id, leader.ReplicaAddr}
}
