// Package grouptest moves a busy group of franz-go consumers between the protocols, on any server.
package grouptest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Migrate's topic must exist with so many partitions, and its group is Group.
const (
	Topic      = "migrating"
	Group      = "migrants"
	Partitions = 6
)

const patience, pause = 2 * time.Minute, 10 * time.Millisecond

type migration struct {
	t     *testing.T
	seeds []string
	admin *kadm.Client

	mu      sync.Mutex
	owners  map[int32]*member
	members []*member
	sent    int
	unread  map[string]bool
}

type member struct{ leave func() }

// Migrate replaces classic members with new ones, and those with classic ones, while records flow.
// Each record must be read, and no partition may have two owners. Disturb is called while the group is mixed.
func Migrate(t *testing.T, seeds []string, disturb func()) {
	m := &migration{t: t, seeds: seeds, owners: map[int32]*member{}, unread: map[string]bool{}}
	m.admin = kadm.NewClient(m.connect())
	var starts kadm.Offsets
	for partition := range int32(Partitions) {
		starts.AddOffset(Topic, partition, 0, -1)
	}
	require.NoError(t, m.admin.CommitAllOffsets(t.Context(), Group, starts))
	producer := m.connect(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0))
	m.loop(func(ctx context.Context) { m.produce(ctx, producer) })

	cooperative := kgo.Balancers(kgo.CooperativeStickyBalancer())
	first, second := m.join(cooperative), m.join(cooperative)
	m.await("classic")
	third := m.join(kgo.ServerSideBalancer())
	m.await("consumer")
	first.leave()
	fourth := m.join(kgo.ServerSideBalancer())
	disturb()
	m.await("consumer")
	second.leave()
	m.await("consumer")
	eager := kgo.Balancers(kgo.RangeBalancer())
	m.join(eager)
	m.join(eager)
	third.leave()
	m.await("consumer")
	fourth.leave()
	m.await("classic")
}

func (m *migration) connect(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(m.seeds...), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.RequestRetries(1000))...)
	require.NoError(m.t, err)
	m.t.Cleanup(client.Close)
	return client
}

// loop repeats a step until it is stopped, or the test ends.
func (m *migration) loop(step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(m.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	m.t.Cleanup(stop)
	return stop
}

func (m *migration) produce(ctx context.Context, producer *kgo.Client) {
	m.mu.Lock()
	m.sent++
	value := strconv.Itoa(m.sent)
	m.unread[value] = true
	m.mu.Unlock()
	send := func() error {
		return producer.ProduceSync(ctx, &kgo.Record{Topic: Topic, Value: []byte(value)}).FirstErr()
	}
	for send() != nil && ctx.Err() == nil {
		time.Sleep(pause) // franz-go gives up on a server that closes a new connection
	}
	time.Sleep(pause)
}

// join starts a member that would skip records if the group's offsets were lost.
func (m *migration) join(protocol kgo.Opt) *member {
	self := &member{}
	release := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		maps.DeleteFunc(m.owners, func(p int32, owner *member) bool {
			return owner == self && slices.Contains(partitions[Topic], p)
		})
	}
	client := m.connect(protocol, kgo.ConsumerGroup(Group), kgo.ConsumeTopics(Topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()), kgo.AutoCommitMarks(),
		kgo.HeartbeatInterval(50*time.Millisecond), kgo.FetchMaxWait(50*time.Millisecond),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			m.take(self, partitions[Topic])
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
			_ = client.CommitMarkedOffsets(ctx) // if it fails, some records are read twice
			release(ctx, client, partitions)
		}),
		kgo.OnPartitionsLost(release))
	stop := m.loop(func(ctx context.Context) {
		records := client.PollFetches(ctx).Records()
		m.mu.Lock()
		for _, r := range records {
			delete(m.unread, string(r.Value))
		}
		m.mu.Unlock()
		client.MarkCommitRecords(records...)
	})
	self.leave = func() {
		stop()
		client.Close()
		m.members = slices.DeleteFunc(m.members, func(other *member) bool { return other == self })
	}
	m.members = append(m.members, self)
	return self
}

func (m *migration) take(self *member, partitions []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range partitions {
		assert.True(m.t, m.owners[p] == nil || m.owners[p] == self, "partition %d has two owners", p)
		m.owners[p] = self
	}
}

// await returns once every member has a share, and has read all that was sent by then.
func (m *migration) await(groupType string) {
	m.t.Helper()
	var sent int
	require.EventuallyWithT(m.t, func(c *assert.CollectT) {
		listed, err := m.admin.ListGroupsByType(m.t.Context(), []string{groupType}, "Stable")
		require.Contains(c, listed, Group, "%v", err)
		m.mu.Lock()
		defer m.mu.Unlock()
		require.Len(c, m.owners, Partitions)
		for _, member := range m.members {
			require.True(c, slices.Contains(slices.Collect(maps.Values(m.owners)), member), "a member has no partition")
		}
		sent = m.sent + Partitions
	}, patience, pause)
	require.EventuallyWithT(m.t, func(c *assert.CollectT) {
		m.mu.Lock()
		defer m.mu.Unlock()
		require.GreaterOrEqual(c, m.sent, sent)
		for n := range sent {
			require.False(c, m.unread[strconv.Itoa(n+1)], "record %d has not been read", n+1)
		}
	}, patience, pause)
}
