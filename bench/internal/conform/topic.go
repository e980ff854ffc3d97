package conform

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

const (
	waitMillis = 30_000 // in requests that have a timeout
	latest     = -1     // timestamps that ListOffsets treats specially
	earliest   = -2
)

// topic is one that a case has made. Its methods are about partition 0.
type topic struct {
	t      *trial
	name   string
	id     [16]byte
	leader string // its address
	first  kmsg.MetadataResponseTopicPartition
}

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// metadata asks about the named topics. With none, it asks about none, or in v0 about all.
func (t *trial) metadata(names ...string) *kmsg.MetadataResponse {
	return call(t.bootstrap(), metadataRequest(names...))
}

func metadataRequest(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (t *trial) latestMetadata(names ...string) *kmsg.MetadataResponse {
	return t.latestMetadataFrom(t.bootstrap(), names...)
}

// latestMetadataFrom ignores any pinned version. An old one would create what is missing, which
// Kafka does in the background, and so perhaps after the cleaning up.
func (t *trial) latestMetadataFrom(broker *conn, names ...string) *kmsg.MetadataResponse {
	if version, ok := t.pinned[kmsg.Metadata]; ok {
		delete(t.pinned, kmsg.Metadata)
		defer func() { t.pinned[kmsg.Metadata] = version }()
	}
	t.need(kmsg.Metadata, 4)
	return call(broker, metadataRequest(names...))
}

func brokerAddress(metadata *kmsg.MetadataResponse, id int32) string {
	for _, b := range metadata.Brokers {
		if b.NodeID == id {
			return address(b.Host, b.Port)
		}
	}
	return ""
}

func (t *trial) controller() *conn {
	metadata := t.latestMetadata()
	addr := brokerAddress(metadata, metadata.ControllerID)
	t.check(addr != "", "the controller in Metadata, %d, is not among its brokers", metadata.ControllerID)
	return t.to(addr)
}

// topicName returns a name that is not in use. Whatever comes to have it is deleted at the end.
func (t *trial) topicName() string {
	t.need(kmsg.DeleteTopics, 0)
	name := t.newName()
	t.cleanups = append(t.cleanups, func() {
		if code := t.deleteTopic(name).ErrorCode; code != kerr.UnknownTopicOrPartition.Code {
			t.code("DeleteTopics", code, nil)
		}
	})
	return name
}

func (t *trial) deleteTopic(name string) kmsg.DeleteTopicsResponseTopic {
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: waitMillis, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}
	return one(t, "topics", call(t.controller(), req).Topics)
}

// wantedTopic has the server's default number of replicas, where the version allows. Settings are name=value.
func (t *trial) wantedTopic(partitions int32, settings ...string) kmsg.CreateTopicsRequestTopic {
	wanted := kmsg.CreateTopicsRequestTopic{NumPartitions: partitions, ReplicationFactor: -1}
	if t.version(kmsg.CreateTopics) < 4 {
		wanted.ReplicationFactor = 1
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	wanted.Topic = t.topicName()
	return wanted
}

func (t *trial) createTopic(wanted kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	req := &kmsg.CreateTopicsRequest{TimeoutMillis: waitMillis, Topics: []kmsg.CreateTopicsRequestTopic{wanted}}
	return one(t, "topics", call(t.controller(), req).Topics)
}

// newTopic makes a topic of one partition.
func (t *trial) newTopic(settings ...string) *topic {
	if t.onlyTakesRecords() && len(settings) == 0 {
		return t.topicByAsking()
	}
	wanted := t.wantedTopic(1, settings...)
	t.code("CreateTopics", t.createTopic(wanted).ErrorCode, nil)
	return t.awaitTopic(wanted.Topic, 1)
}

// onlyTakesRecords reports whether the server has no logs to manage or to read. Its answers to
// producers are checked, but not its offsets or what it stores.
func (t *trial) onlyTakesRecords() bool {
	return !slices.ContainsFunc([]kmsg.Key{kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.ListOffsets}, func(key kmsg.Key) bool {
		_, offered := t.advertised[key]
		return offered
	})
}

// topicByAsking gets a topic as a producer does, by naming it in Metadata.
func (t *trial) topicByAsking() *topic {
	name := t.newName()
	req := metadataRequest(name)
	req.AllowAutoTopicCreation = true
	described := one(t, "topics", call(t.bootstrap(), req).Topics)
	if len(described.Partitions) != 1 {
		t.skip("needs CreateTopics, or a topic of one partition for any name that is asked for")
	}
	return t.awaitTopic(name, 1)
}

// awaitTopic returns once every broker knows the topic, and partition 0 has a leader that answers for it.
func (t *trial) awaitTopic(name string, partitions int) *topic {
	tp := &topic{t: t, name: name}
	t.eventually("the new topic to be in the metadata", func() bool {
		metadata := t.latestMetadata(name)
		described := one(t, "topics", metadata.Topics)
		i := slices.IndexFunc(described.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == 0 })
		if i < 0 || len(described.Partitions) != partitions {
			return false
		}
		tp.id, tp.first = described.TopicID, described.Partitions[i]
		tp.leader = brokerAddress(metadata, tp.first.Leader)
		return tp.leader != "" && t.knownEverywhere(metadata.Brokers, name)
	})
	if _, ok := t.advertised[kmsg.ListOffsets]; ok {
		t.eventually("the new topic's leader", func() bool { return tp.listOffsets(latest).ErrorCode == 0 })
	}
	return tp
}

func (t *trial) knownEverywhere(brokers []kmsg.MetadataResponseBroker, name string) bool {
	return len(brokers) == 1 || !slices.ContainsFunc(brokers, func(b kmsg.MetadataResponseBroker) bool {
		return one(t, "topics", t.latestMetadataFrom(t.to(address(b.Host, b.Port)), name).Topics).ErrorCode != 0
	})
}

// absentTopic stands for a topic that does not exist.
func (t *trial) absentTopic() *topic {
	return &topic{t: t, name: t.topicName(), id: [16]byte([]byte("no-such-topic-id")), leader: t.server.Addr}
}

// filledTopic has the batches [a b] and [c], at offsets 0 and 2.
func (t *trial) filledTopic() *topic {
	tp := t.newTopic()
	tp.append(0, batchOf("a", "b"))
	tp.append(2, batchOf("c"))
	return tp
}

func (tp *topic) conn() *conn { return tp.t.to(tp.leader) }

func batchOf(values ...string) kmsg.RecordBatch {
	var all []kmsg.Record
	for _, value := range values {
		all = append(all, kmsg.Record{Value: []byte(value)})
	}
	return records.New(all...)
}

func (tp *topic) produceRequest(acks int16, data []byte) *kmsg.ProduceRequest {
	tp.t.need(kmsg.Produce, 3)
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: waitMillis, Topics: []kmsg.ProduceRequestTopic{{
		Topic: tp.name, TopicID: tp.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: data}},
	}}}
}

func (t *trial) produced(resp *kmsg.ProduceResponse) kmsg.ProduceResponseTopicPartition {
	return one(t, "partitions", one(t, "topics", resp.Topics).Partitions)
}

func (tp *topic) produce(data []byte) kmsg.ProduceResponseTopicPartition {
	return tp.t.produced(call(tp.conn(), tp.produceRequest(-1, data)))
}

// append requires the batch to be stored at offset.
func (tp *topic) append(offset int64, batch kmsg.RecordBatch) {
	tp.expectStoredAt(tp.produce(records.Encode(batch)), offset)
}

func (tp *topic) expectStoredAt(answer kmsg.ProduceResponseTopicPartition, offset int64) {
	tp.t.code("Produce", answer.ErrorCode, nil)
	if !tp.t.onlyTakesRecords() {
		equal(tp.t, "the produced batch's offset", answer.BaseOffset, offset)
	}
}

func (tp *topic) fetchRequest(offset int64) *kmsg.FetchRequest {
	tp.t.need(kmsg.Fetch, 4)
	if tp.t.onlyTakesRecords() { // it may offer Fetch only because librdkafka chooses its formats by that
		tp.t.skip("needs a server that can be read")
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.FetchOffset, wanted.PartitionMaxBytes = offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes = 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: tp.name, TopicID: tp.id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return req
}

// fetched holds every Fetch reply to the rule that absent records are empty, never null.
func (t *trial) fetched(resp *kmsg.FetchResponse) kmsg.FetchResponseTopicPartition {
	t.code("Fetch as a whole", resp.ErrorCode, nil)
	answer := one(t, "partitions", one(t, "topics", resp.Topics).Partitions)
	t.check(answer.RecordBatches != nil, "the records are null, which some clients cannot read")
	return answer
}

func (tp *topic) fetch(req *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	return tp.t.fetched(call(tp.conn(), req))
}

// batches decodes the whole batches of a successful fetch.
func (t *trial) batches(answer kmsg.FetchResponseTopicPartition) (all []kmsg.RecordBatch) {
	t.code("Fetch", answer.ErrorCode, nil)
	for data := answer.RecordBatches; ; {
		encoded, rest, err := records.Cut(data)
		if t.must("the fetched records", err); encoded == nil {
			return all
		}
		var batch kmsg.RecordBatch
		t.must("the fetched records", batch.ReadFrom(encoded))
		all, data = append(all, batch), rest
	}
}

// expectBatches requires whole batches at exactly these offsets.
func (t *trial) expectBatches(answer kmsg.FetchResponseTopicPartition, offsets ...int64) {
	var got []int64
	for _, batch := range t.batches(answer) {
		got = append(got, batch.FirstOffset)
	}
	equal(t, "the offsets of the fetched batches", got, offsets)
}

func (tp *topic) listOffsetsRequest(timestamp int64) *kmsg.ListOffsetsRequest {
	tp.t.need(kmsg.ListOffsets, 0)
	req := kmsg.NewPtrListOffsetsRequest()
	req.TimeoutMillis = waitMillis
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: tp.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{
		CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 1,
	}}}}
	return req
}

func (tp *topic) list(req *kmsg.ListOffsetsRequest) kmsg.ListOffsetsResponseTopicPartition {
	answer := one(tp.t, "partitions", one(tp.t, "topics", call(tp.conn(), req).Topics).Partitions)
	if len(answer.OldStyleOffsets) > 0 {
		answer.Offset = answer.OldStyleOffsets[0]
	}
	return answer
}

func (tp *topic) listOffsets(timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	return tp.list(tp.listOffsetsRequest(timestamp))
}

func (tp *topic) expectOffset(what string, timestamp, want int64) {
	answer := tp.listOffsets(timestamp)
	tp.t.code("ListOffsets", answer.ErrorCode, nil)
	equal(tp.t, what, answer.Offset, want)
}

func (tp *topic) expectEnd(want int64) {
	if !tp.t.onlyTakesRecords() {
		tp.expectOffset("the end of the log", latest, want)
	}
}
