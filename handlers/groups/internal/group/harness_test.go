package group

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/journal"
)

const (
	session, rebalanceTimeout = 10 * time.Second, time.Minute
	retention                 = 24 * time.Hour
)

// A world is a shard with its clock, journal and topics.
type world struct {
	*Shard
	t        require.TestingT
	now      time.Time
	log      []journal.Record
	failure  *kerr.Error
	topicIDs map[string]byte

	grown    map[string]int // partitions beyond a topic's first four
	revision int64
	timing   consumer.Timing
}

func newWorld(t require.TestingT, edits ...func(*Config)) *world {
	w := &world{t: t, now: time.UnixMilli(1e12), topicIDs: map[string]byte{"orders": 1, "audit": 2}}
	ids := 0
	config := Config{
		MinSession: 6 * time.Second, MaxSession: time.Hour, MaxMembers: 100, MaxMetadataBytes: 16,
		Retention: retention, SweepEvery: time.Hour,
		Budget: &Budget{MaxBytes: 1 << 30}, Topics: w, Level: func() int { return levelWithExpiry },
		NewID: func() string { ids++; return fmt.Sprint(ids) },
	}
	w.grown, w.timing = map[string]int{}, consumer.Timing{Session: session, Heartbeat: time.Second}
	config.Upgrades, config.Downgrades = true, true
	config.Consumer = &consumer.Config{
		MaxMembers: 100, Assignors: []string{"uniform", "range"}, PatternRefresh: time.Hour, Topics: w,
		Timing: func(string) consumer.Timing { return w.timing },
	}
	for _, edit := range edits {
		edit(&config)
	}
	w.Shard = NewShard(config, w.append, w.now)
	return w
}

func (w *world) Named(name string) ([16]byte, int) {
	if id := w.topicIDs[name]; id != 0 {
		return [16]byte{id}, 4 + w.grown[name]
	}
	return [16]byte{}, 0
}

func (w *world) NameOf(id [16]byte) (string, bool) {
	for name, known := range w.topicIDs {
		if id == [16]byte{known} {
			return name, true
		}
	}
	return "", false
}

func (w *world) Revision() int64 { return w.revision }

func (w *world) append(records []journal.Record) *kerr.Error {
	if w.failure == nil {
		w.log = append(w.log, records...)
	}
	return w.failure
}

// failOver replaces the shard with one that has only the journal to go by.
func (w *world) failOver() {
	w.Close()
	require.Zero(w.t, w.Budget.used.Load())
	w.Shard = NewShard(w.Config, w.append, w.now)
	for _, r := range w.log {
		require.NoError(w.t, w.Replay(r))
	}
	w.Resume(w.now)
}

// pass moves the clock, ticking only when the shard asks for it.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for next := w.NextTick(); !next.After(end); next = w.NextTick() {
		w.now = next
		w.Tick(w.now)
	}
	w.now = end
}

func (w *world) describe() kmsg.DescribeGroupsResponseGroup {
	answer := kmsg.DescribeGroupsResponseGroup{Group: "g"}
	w.Describe(&answer)
	return answer
}

func (w *world) committed(topic string) int64 {
	return w.Fetch("g", []kmsg.OffsetFetchRequestGroupTopic{
		{Topic: topic, Partitions: []int32{0}},
	})[0].Partitions[0].Offset
}

// A classicClient remembers what it has been told. joined and synced are nil while it waits.
type classicClient struct {
	*world
	kmsg.JoinGroupRequest
	generation int32
	waiting    int
	joined     *kmsg.JoinGroupResponse
	synced     *kmsg.SyncGroupResponse
}

func (w *world) consumer(protocols ...string) *classicClient {
	c := &classicClient{world: w, generation: -1, JoinGroupRequest: kmsg.JoinGroupRequest{
		Version: 3, Group: "g", ProtocolType: "consumer",
		SessionTimeoutMillis:   int32(session.Milliseconds()),
		RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
	for _, name := range protocols {
		c.Protocols = append(c.Protocols, kmsg.JoinGroupRequestProtocol{
			Name: name, Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}).AppendTo(nil),
		})
	}
	return c
}

func (w *world) static(instance string, version int16) *classicClient {
	c := w.consumer("range")
	c.InstanceID, c.Version = &instance, version
	return c
}

func (c *classicClient) join() *classicClient {
	c.waiting++
	c.joined = nil
	c.Join(c.now, Client{ID: "client"}, &c.JoinGroupRequest, func(resp kmsg.JoinGroupResponse) {
		c.waiting--
		c.joined, c.MemberID = &resp, resp.MemberID
		if resp.ErrorCode == 0 {
			c.generation = resp.Generation
		}
	})
	return c
}

// sync has a leader give each member its own id.
func (c *classicClient) sync() *classicClient {
	req := &kmsg.SyncGroupRequest{
		Group: c.Group, Generation: c.generation, MemberID: c.MemberID, InstanceID: c.InstanceID,
	}
	if c.joined != nil {
		for _, m := range c.joined.Members {
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
				MemberID: m.MemberID, MemberAssignment: []byte(m.MemberID),
			})
		}
	}
	c.waiting++
	c.synced = nil
	c.Sync(c.now, req, func(resp kmsg.SyncGroupResponse) { c.waiting, c.synced = c.waiting-1, &resp })
	return c
}

func (c *classicClient) heartbeat() *kerr.Error {
	return c.Heartbeat(c.now, &kmsg.HeartbeatRequest{
		Group: c.Group, Generation: c.generation, MemberID: c.MemberID, InstanceID: c.InstanceID,
	})
}

func (c *classicClient) leave() int16 {
	return c.Leave(c.now, c.Group, []kmsg.LeaveGroupRequestMember{{MemberID: c.MemberID}})[0].ErrorCode
}

func (c *classicClient) commit(topic string, offset int64, metadata string) *kerr.Error {
	answers := []kmsg.OffsetCommitResponseTopic{{Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, 1)}}
	if err := c.Commit(c.now, &kmsg.OffsetCommitRequest{
		Group: c.Group, Generation: c.generation, MemberID: c.MemberID, InstanceID: c.InstanceID,
		Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, Metadata: &metadata}}},
		},
	}, answers); err != nil {
		return err
	}
	return kerr.TypedErrorForCode(answers[0].Partitions[0].ErrorCode)
}

// stabilize makes a stable group that the first consumer leads.
func (w *world) stabilize(consumers ...*classicClient) {
	for _, c := range consumers {
		c.join()
	}
	consumers[0].join()
	for _, c := range consumers {
		require.Equal(w.t, c.MemberID, string(c.sync().synced.MemberAssignment))
	}
	require.Equal(w.t, "Stable", w.describe().State)
}

// beat passes time with the consumers heartbeating.
func (w *world) beat(d time.Duration, consumers ...*classicClient) {
	for ; d > 0; d -= time.Second {
		w.pass(min(d, time.Second))
		for _, c := range consumers {
			_ = c.heartbeat()
		}
	}
}
