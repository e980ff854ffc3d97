package drive

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	lookUpPause   = 20 * time.Millisecond // between two Metadata requests
	lookUpTimeout = time.Second
)

// layout is where the leaders were at one time, and how the connections then share the partitions.
// It does not change.
type layout struct {
	leaders []string // addresses, by partition
	hands   []hand   // by connection
}

// hand is one connection's partitions, which all have one leader.
type hand struct {
	leader     string
	partitions []*partition
}

// moved reports whether err says that a request did not reach a leader that was ready for it.
func moved(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.LeaderNotAvailable) ||
		errors.Is(err, kerr.ReplicaNotAvailable) || errors.Is(err, kerr.OffsetNotAvailable)
}

// leaders returns the address of each partition's leader, or "" where there is none.
func (t *topic) leaders(ctx context.Context) ([]string, error) {
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}).RequestWith(ctx, t.client)
	if err != nil {
		return nil, err
	}
	if len(metadata.Topics) != 1 || len(metadata.Topics[0].Partitions) != len(t.partitions) {
		return nil, errors.New("its partitions are not in the metadata")
	}
	addrs := map[int32]string{}
	for _, b := range metadata.Brokers {
		addrs[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	leaders := make([]string, len(t.partitions))
	for _, p := range metadata.Topics[0].Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(leaders) {
			leaders[p.Partition] = addrs[p.Leader]
		}
	}
	return leaders, nil
}

// relocate looks for the leaders again. Callers that wait together share one request. If that
// fails the layout stays, and they will be back.
func (t *topic) relocate(ctx context.Context) {
	called := now()
	t.lookingUp.Lock()
	defer t.lookingUp.Unlock()
	if t.lookedUp > called {
		return
	}
	time.Sleep(t.lookedUp + lookUpPause - now())
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	leaders, err := t.leaders(ctx)
	if t.lookedUp = now(); err != nil {
		return
	}
	known := t.layout.Load()
	for i, leader := range leaders {
		if leader == "" {
			leaders[i] = known.leaders[i]
		}
	}
	if !slices.Equal(leaders, known.leaders) {
		t.layout.Store(t.deal(leaders, len(known.hands)))
	}
}

// deal gives every leader a connection, if there are enough, and the rest in proportion to their
// partitions. Connections share partitions only when a leader has more of the first than of the second.
func (t *topic) deal(leaders []string, n int) *layout {
	led := map[string][]*partition{}
	for i, leader := range leaders {
		led[leader] = append(led[leader], t.partitions[i])
	}
	order := slices.Sorted(maps.Keys(led))
	for i, leader := range leaders {
		if led[leader][0] != t.partitions[i] {
			order = append(order, leader)
		}
	}
	connections := map[string][]int{}
	for i := range n {
		leader := order[i%len(order)]
		connections[leader] = append(connections[leader], i)
	}
	hands := make([]hand, n)
	for leader, indexes := range connections {
		for i := range max(len(indexes), len(led[leader])) {
			h := &hands[indexes[i%len(indexes)]]
			h.leader, h.partitions = leader, append(h.partitions, led[leader][i%len(led[leader])])
		}
	}
	return &layout{leaders: leaders, hands: hands}
}

// seat is a lane's place in the layout.
type seat struct {
	hand
	topic  *topic // nil if the lane has only an address
	index  int
	layout *layout // that the hand came from
	turn   int64
}

func (s *seat) stale() bool { return s.topic != nil && s.topic.layout.Load() != s.layout }

// retake takes the hand that the latest layout gives the lane, and reports whether it has another leader.
func (s *seat) retake() bool {
	if !s.stale() {
		return false
	}
	before := s.leader
	s.layout = s.topic.layout.Load()
	s.hand = s.layout.hands[s.index]
	return s.leader != before
}

// nextTicket names the hand's partitions in turn.
func (s *seat) nextTicket() (t ticket) {
	if count := int64(len(s.partitions)); count > 0 {
		t.partition, t.lap = s.partitions[s.turn%count], s.turn/count
		s.turn++
	}
	return t
}
