package differ

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicMoves = []move{
	{kmsg.Metadata, 5, reads, (*sequence).metadata},
	{kmsg.CreateTopics, 3, writes, (*sequence).createTopics},
	{kmsg.CreatePartitions, 1, writes, (*sequence).createPartitions},
	{kmsg.DeleteTopics, 1, writes, (*sequence).deleteTopics},
}

// topic is what Kafka has said of one.
type topic struct {
	name       string
	id         [16]byte
	partitions int32
	ends       map[int32]int64
}

// noNode is the id of no broker.
const noNode = 1 << 30

// topic mostly returns one that exists.
func (s *sequence) topic() *topic {
	if len(s.topics) == 0 || s.odd() && s.chance(50) {
		name := pick(s, s.prefix+"absent", s.prefix+"absent", s.prefix+"A.B", s.illegalName())
		return &topic{name: name, id: [16]byte{1, byte(len(name))}, partitions: 1, ends: map[int32]int64{}}
	}
	return s.topics[pick(s, sortedKeys(s.topics)...)]
}

// illegalName returns one that no topic can have.
func (s *sequence) illegalName() string {
	return pick(s, "", ".", "..", s.prefix+"a b", s.prefix+"é", s.padded(250))
}

func (s *sequence) padded(length int) string {
	return s.prefix + strings.Repeat("n", length-len(s.prefix))
}

func (s *sequence) partition(t *topic) int32 {
	if s.odd() && s.chance(50) {
		return pick(s, -1, t.partitions, math.MaxInt32)
	}
	return s.Int32N(t.partitions)
}

func (s *sequence) partitions(t *topic) []int32 {
	return some(s, func() int32 { return s.partition(t) })
}

func (s *sequence) timeout() int32 { return mostly[int32](s, patient, patient, math.MaxInt32, 0, -1) }

func (s *sequence) home() int32 { return s.servers[0].nodes[0] }

// replicas mostly places a partition on the node that gets the requests.
func (s *sequence) replicas() []int32 {
	return mostly(s, []int32{s.home()}, []int32{}, []int32{noNode}, []int32{-1}, []int32{s.home(), s.home()})
}

// neighbour is another node of a cluster. One that lacks the listener is taken to have the next id.
func (s *sequence) neighbour() int32 {
	return append(s.servers[0].nodes[1:len(s.servers[0].nodes):len(s.servers[0].nodes)], s.home()+1)[0]
}

func (s *sequence) newTopic(name string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: s.prefix + name, NumPartitions: -1, ReplicationFactor: -1}
	if s.several || s.chance(25) { // a cluster would place them at random
		for i := range 1 + s.Int32N(2) {
			assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: mostly(s, i, 0, 2, -1), Replicas: s.replicas()}
			if s.several && name == "u" {
				assignment.Replicas = []int32{s.neighbour()}
			}
			t.ReplicaAssignment = append(t.ReplicaAssignment, assignment)
		}
		t.NumPartitions = mostly[int32](s, -1, -1, 1)
	} else {
		t.NumPartitions, t.ReplicationFactor = mostly(s, 1+s.Int32N(2), -1, 0, -2), mostly[int16](s, 1, -1, 0, -2, 100)
	}
	if s.chance(70) {
		for _, c := range some(s, s.topicSetting) {
			t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: c.Name, Value: c.Value})
		}
	}
	return t
}

func (s *sequence) createTopics() {
	req := &kmsg.CreateTopicsRequest{Version: s.version(kmsg.CreateTopics), TimeoutMillis: s.timeout(), ValidateOnly: s.chance(20)}
	req.Topics = some(s, func() kmsg.CreateTopicsRequestTopic {
		t := s.newTopic(mostly(s, pick(s, "T", "u", "v", "w", "a-b"), "a_b", "a.b", "t"))
		t.Topic = mostly(s, t.Topic, s.illegalName(), s.padded(249))
		return t
	})
	send(s, req)
	s.settleTopics()
}

func (s *sequence) createPartitions() {
	req := &kmsg.CreatePartitionsRequest{Version: s.version(kmsg.CreatePartitions), TimeoutMillis: s.timeout(), ValidateOnly: s.chance(20)}
	req.Topics = some(s, func() kmsg.CreatePartitionsRequestTopic {
		t := s.topic()
		entry := kmsg.CreatePartitionsRequestTopic{Topic: t.name, Count: mostly(s, t.partitions+1, t.partitions, t.partitions+2, 0, -1)}
		if s.several || s.chance(30) {
			entry.Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: s.replicas()}}
			entry.Assignment = entry.Assignment[:mostly(s, 1, 0)]
		}
		return entry
	})
	send(s, req)
	s.settleTopics()
}

func (s *sequence) deleteTopics() {
	req := &kmsg.DeleteTopicsRequest{Version: s.version(kmsg.DeleteTopics), TimeoutMillis: s.timeout()}
	spared := s.prefix + "t" // so that the rest of the sequence has something to work on
	for _, name := range some(s, func() string { return s.topic().name }) {
		if name == spared {
			name = s.prefix + "a.b"
		}
		id := [16]byte{1}
		if t := s.topics[name]; t != nil {
			id = t.id
		}
		type entry = kmsg.DeleteTopicsRequestTopic
		req.TopicNames = append(req.TopicNames, name)
		req.Topics = append(req.Topics, mostly(s, pick(s, entry{Topic: &name}, entry{TopicID: id}), entry{}, entry{Topic: &name, TopicID: id}))
	}
	send(s, req)
	s.settleTopics()
}

func (s *sequence) metadata() {
	req := &kmsg.MetadataRequest{
		Version: s.version(kmsg.Metadata), AllowAutoTopicCreation: s.chance(30),
		IncludeClusterAuthorizedOperations: s.chance(50), IncludeTopicAuthorizedOperations: s.chance(50),
	}
	creates, byID, made := req.Version < 4 || req.AllowAutoTopicCreation, req.Version >= 10 && s.chance(30), ""
	if s.chance(85) {
		req.Topics = some(s, func() kmsg.MetadataRequestTopic {
			t := s.topic()
			switch {
			case byID:
				return kmsg.MetadataRequestTopic{TopicID: t.id, Topic: mostly(s, nil, new(""))}
			case creates && s.topics[t.name] == nil:
				return kmsg.MetadataRequestTopic{Topic: new(s.illegalName())}
			}
			return kmsg.MetadataRequestTopic{Topic: &t.name}
		})
		if creates && !byID && !s.several && s.chance(20) {
			made = s.prefix + "auto"
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &made})
		}
	}
	if resp, _ := send(s, req); made != "" && mentions(resp, made) {
		s.onBoth(func(_ int, l *link) error {
			return l.until(s.ctx, "a topic to be created on first use (auto.create.topics.enable)", func() (bool, error) {
				resp, err := query(s.ctx, l, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &made}}})
				return err == nil && succeeded(resp), err
			})
		})
		s.settleTopics()
	}
}
