package recordapi

import (
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

// A tallied backend has one topic under every name, and counts each use of a partition.
type tallied struct {
	Backend
	partitions []talliedPartition
	uses       atomic.Int64
	file       *os.File // if set, records are read from it
}

// A talliedPartition has a byte for each offset.
type talliedPartition struct {
	Partition
	of        *tallied
	end       atomic.Int64
	throttled atomic.Bool // its follower is out of sync, and is allowed nothing
	watchers  Watchers
}

func (p *talliedPartition) grow(bytes int64) {
	p.end.Add(bytes)
	p.watchers.Notify()
}

func (b *tallied) Topic(string) (Topic, error)       { return b, nil }
func (b *tallied) TopicByID([16]byte) (Topic, error) { return b, nil }
func (*tallied) Name() string                        { return "topic" }
func (*tallied) Internal() bool                      { return false }

func (b *tallied) Partition(index int32) (Partition, error) {
	b.uses.Add(1)
	return &b.partitions[index], nil
}

func (*tallied) Await(ctx context.Context, _ *handlers.Call, _ []Partition, _ time.Duration, try Attempt) error {
	_, err := try(ctx, true)
	return err
}

func (*tallied) AwaitProducerID(context.Context, *handlers.Call, func(int64, bool)) error { return nil }

func (p *talliedPartition) Watchers() *Watchers { return &p.watchers }
func (*talliedPartition) CountConsumed(int64)   {}

func (p *talliedPartition) Leading(int32) (Standing, error) {
	p.of.uses.Add(1)
	return Standing{HighWatermark: p.end.Load()}, nil
}

func (p *talliedPartition) Read(q Query) (Slice, error) {
	p.of.uses.Add(1)
	var slice Slice
	rest := min(q.Below, p.end.Load()) - q.Offset
	slice.Length = min(rest, q.MaxBytes)
	slice.More = slice.Length < rest
	if slice.File = p.of.file; slice.File == nil && slice.Length > 0 {
		slice.Load = func(context.Context) ([]byte, error) { return make([]byte, slice.Length), nil }
	}
	if slice.Length == 0 {
		slice.File = nil
	}
	return slice, nil
}

// inStep followers are whoever comes by the listener "brokers".
type inStep struct {
	Followers
	*tallied
}

func (inStep) Admits(c *handlers.Conn) bool                       { return c.Listener() == "brokers" }
func (inStep) Acknowledge(Partition, Progress) (*EpochEnd, error) { return nil, nil }
func (f inStep) InSync(p Partition, id int32) bool                { return f.Throttle(p, id) == 0 }
func (inStep) Watchers(p Partition) *Watchers                     { return p.Watchers() }
func (inStep) Allowance(int64) (int64, time.Duration)             { return 0, time.Minute }
func (inStep) Spend(int64)                                        {}
func (inStep) Wake(Partition)                                     {}

func (inStep) Throttle(p Partition, _ int32) (rate int64) {
	if p.(*talliedPartition).throttled.Load() {
		return 1
	}
	return 0
}

func (f inStep) Await(ctx context.Context, c *handlers.Call, ps []Partition, wait time.Duration, try Attempt) error {
	return f.tallied.Await(ctx, c, ps, wait, try)
}

// serveTallied gives each listener's clients a principal of their own, except that "public" shares the brokers'.
func serveTallied(t *testing.T, partitions, slots int, middleware ...handlers.Middleware) (*tallied, *planestest.Server) {
	b := &tallied{partitions: make([]talliedPartition, partitions)}
	for i := range b.partitions {
		b.partitions[i].of = b
	}
	mux := handlers.NewMux(Routes(Options{Backend: b, Followers: inStep{tallied: b}, FetchSessions: slots})...)
	mux.Use(middleware...)
	mux.MapPrincipal(func(c *handlers.Conn) (string, error) {
		return strings.Replace(c.Listener(), "brokers", "public", 1), nil
	})
	listeners := []planes.Listener{{Name: "public"}, {Name: "brokers"}, {Name: "stranger"}}
	return b, planestest.StartConfig(t, planes.Config{Data: planes.Plane{Mux: mux, Listeners: listeners}})
}

const consumer, aFollower = -1, 0

// fetchFrom names the first partitions of a topic.
func fetchFrom(replica, id, epoch int32, partitions int) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaState.ID, req.SessionID, req.SessionEpoch, req.MinBytes = 18, replica, id, epoch, 1
	req.Topics = make([]kmsg.FetchRequestTopic, 1)
	for i := range int32(partitions) {
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.PartitionMaxBytes = i, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, part)
	}
	return req
}

func ask(t *testing.T, server kmsg.Requestor, req *kmsg.FetchRequest) *kmsg.FetchResponse {
	t.Helper()
	resp, err := req.RequestWith(t.Context(), server)
	require.NoError(t, err)
	return resp
}

func start(t *testing.T, server kmsg.Requestor, req *kmsg.FetchRequest) (reply func() *kmsg.FetchResponse) {
	var resp *kmsg.FetchResponse
	var asking errgroup.Group
	asking.Go(func() (err error) {
		resp, err = req.RequestWith(t.Context(), server)
		return err
	})
	return func() *kmsg.FetchResponse {
		require.NoError(t, asking.Wait())
		return resp
	}
}

func TestAFetchInASessionUsesOnlyThePartitionsThatChanged(t *testing.T) {
	const partitions, rounds = 2000, 20
	for name, replica := range map[string]int32{"consumer": consumer, "follower": aFollower} {
		t.Run(name, func(t *testing.T) {
			b, server := serveTallied(t, partitions, 0)
			conn := server.DialListener("brokers")
			id := ask(t, conn, fetchFrom(replica, 0, 0, partitions)).SessionID
			ask(t, conn, fetchFrom(replica, id, 1, 0))
			b.uses.Store(0)
			for round := range int32(rounds) {
				req := fetchFrom(replica, id, 2+round, 1)
				req.MaxWaitMillis, req.Topics[0].Partitions[0].FetchOffset = 60_000, int64(round)
				reply := start(t, conn, req)
				b.partitions[0].grow(1)
				require.Len(t, reply().Topics[0].Partitions, 1)
			}
			assert.Less(t, b.uses.Load(), int64(20*rounds))
		})
	}
}

func TestOnlyItsOwnerUsesOrClosesASession(t *testing.T) {
	_, server := serveTallied(t, 1, 0)
	public, brokers, stranger := server.DialListener("public"), server.DialListener("brokers"), server.DialListener("stranger")
	consumers := ask(t, public, fetchFrom(consumer, 0, 0, 1)).SessionID
	followers := ask(t, brokers, fetchFrom(aFollower, 0, 0, 1)).SessionID
	for _, attempt := range []struct {
		from        kmsg.Requestor
		replica, id int32
		want        *kerr.Error
	}{
		{stranger, consumer, consumers, kerr.FetchSessionIDNotFound},
		{public, consumer, followers, kerr.FetchSessionIDNotFound},
		{public, aFollower, followers, kerr.ClusterAuthorizationFailed},
		{brokers, aFollower + 1, followers, kerr.FetchSessionIDNotFound},
	} {
		assert.Equal(t, attempt.want.Code, ask(t, attempt.from, fetchFrom(attempt.replica, attempt.id, 1, 0)).ErrorCode)
		ask(t, attempt.from, fetchFrom(attempt.replica, attempt.id, -1, 0))
	}
	assert.Equal(t, consumers, ask(t, server.DialListener("public"), fetchFrom(consumer, consumers, 1, 0)).SessionID)
	assert.Equal(t, followers, ask(t, brokers, fetchFrom(aFollower, followers, 1, 0)).SessionID)
}

func TestConsumersThatFillTheCacheCostAFollowerNothing(t *testing.T) {
	b, server := serveTallied(t, 1, 2)
	brokers := server.DialListener("brokers")
	early := ask(t, brokers, fetchFrom(aFollower, 0, 0, 1)).SessionID
	first := ask(t, server, fetchFrom(consumer, 0, 0, 1)).SessionID
	assert.NotZero(t, ask(t, server, fetchFrom(consumer, 0, 0, 1)).SessionID)
	declined := ask(t, server, fetchFrom(consumer, 0, 0, 1))
	assert.Zero(t, declined.SessionID)
	assert.Len(t, declined.Topics[0].Partitions, 1)

	assert.NotZero(t, ask(t, brokers, fetchFrom(aFollower, 0, 0, 1)).SessionID)
	assert.Equal(t, early, ask(t, brokers, fetchFrom(aFollower, early, 1, 0)).SessionID)
	ask(t, server, fetchFrom(consumer, first, 1, 0))
	assert.NotZero(t, ask(t, server, fetchFrom(consumer, first, 0, 1)).SessionID, "the old one has made room")
	watchers := &b.partitions[0].watchers
	watchers.mu.Lock()
	defer watchers.mu.Unlock()
	assert.Len(t, watchers.members, 1, "only the early follower's watch is left")
}

func TestALaterFetchTakesOverASession(t *testing.T) {
	b, server := serveTallied(t, 1, 0)
	id := ask(t, server, fetchFrom(consumer, 0, 0, 1)).SessionID
	b.uses.Store(0)
	waiting := fetchFrom(consumer, id, 1, 0)
	waiting.MaxWaitMillis = 60_000
	reply := start(t, server.Dial(), waiting)
	require.Eventually(t, func() bool { return b.uses.Load() > 0 }, time.Minute, time.Millisecond)
	assert.Equal(t, id, ask(t, server, fetchFrom(consumer, id, 2, 0)).SessionID)
	assert.Equal(t, kerr.InvalidFetchSessionEpoch.Code, reply().ErrorCode)
}

func TestTheCacheBoundsBytesAndFreesIdleSessions(t *testing.T) {
	sessionOf := func(partitions int) *session {
		return newSession(owner{}, fetchFrom(consumer, 0, 0, partitions), new(kmsg.FetchResponse))
	}
	cache, now := newSessionCache(10, 5*memberBytes), time.Now()
	idle, busy := sessionOf(2), sessionOf(2)
	require.NotZero(t, cache.add(idle, now))
	require.NotZero(t, cache.add(busy, now))
	assert.Zero(t, cache.add(sessionOf(2), now))
	assert.True(t, cache.renew(busy, now.Add(time.Minute)))
	busy.update(fetchFrom(consumer, 0, 0, 4).Topics)
	assert.False(t, cache.renew(busy, now.Add(time.Minute)))

	now = now.Add(sessionIdleTime + time.Second)
	cache.endIdle(now)
	assert.Nil(t, cache.find(idle.id, owner{}))
	assert.True(t, cache.renew(busy, now))
}

func TestASessionPaysForTheRoomThatForgottenPartitionsLeave(t *testing.T) {
	const partitions = 1000
	s := newSession(owner{}, fetchFrom(consumer, 0, 0, partitions), new(kmsg.FetchResponse))
	var watchers Watchers
	var all []int32
	for key, m := range s.members {
		m.watch(&watchers)
		all = append(all, key.index)
	}
	s.forget([]kmsg.FetchRequestForgottenTopic{{Partitions: all[1:]}})
	assert.Equal(t, partitions*memberBytes, s.bytes, "its map and lists are as large as ever")
	assert.Less(t, cap(watchers.members), 10)
	s.update(fetchFrom(consumer, 0, 0, partitions).Topics)
	assert.Equal(t, partitions*memberBytes, s.bytes)
}

// Writes race with fetches, replies have room for only some of the news, and some are lost.
func TestASessionThatWaitsMissesNoWrite(t *testing.T) {
	const partitions, bursts, writers = 150, 100, 3
	for name, replica := range map[string]int32{"consumer": consumer, "follower": aFollower} {
		t.Run(name, func(t *testing.T) {
			b, server := serveTallied(t, partitions, 0)
			conn, random := server.DialListener("brokers"), rand.New(rand.NewPCG(1, 0))
			opening := fetchFrom(replica, 0, 0, partitions)
			asked := opening.Topics[0].Partitions
			req := fetchFrom(replica, ask(t, conn, opening).SessionID, 0, 0)
			req.MaxBytes, req.MaxWaitMillis = 2, 60_000
			for range bursts {
				var writing sync.WaitGroup
				for range writers {
					p := &b.partitions[random.IntN(partitions)]
					writing.Go(func() { p.grow(1) })
				}
				for unread := writers; unread > 0; {
					req.SessionEpoch++
					ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
					resp, err := req.RequestWith(ctx, conn)
					cancel()
					require.NoError(t, err)
					require.Len(t, resp.Topics, 1)
					if req.Topics[0].Partitions = nil; random.IntN(4) == 0 {
						continue
					}
					for _, got := range resp.Topics[0].Partitions {
						asked[got.Partition].FetchOffset += int64(len(got.RecordBatches))
						req.Topics[0].Partitions = append(req.Topics[0].Partitions, asked[got.Partition])
						unread -= len(got.RecordBatches)
					}
				}
				writing.Wait()
			}
		})
	}
}
