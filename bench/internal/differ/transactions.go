package differ

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionMoves = []move{
	{kmsg.InitProducerID, 3, writes, func(s *sequence) { s.initProducer(pick(s, append(s.producers, s.idempotent)...)) }},
	{kmsg.AddPartitionsToTxn, 6, writes, (*sequence).writeInTransaction},
	{kmsg.AddOffsetsToTxn, 1, writes, func(s *sequence) { s.addOffsets(s.transactor(), s.group()) }},
	{kmsg.TxnOffsetCommit, 3, writes, (*sequence).commitInTransaction},
	{kmsg.EndTxn, 5, writes, (*sequence).endTransaction},
	{kmsg.WriteTxnMarkers, 1, writes, (*sequence).writeMarkers},
	{kmsg.DescribeTransactions, 3, reads, (*sequence).describeTransactions},
	{kmsg.ListTransactions, 2, reads, (*sequence).listTransactions},
}

// The first versions in which a transaction gains a partition, or a group, by writing to it (KIP-890).
const (
	produceJoins = 12
	commitJoins  = 5
)

func (s *sequence) transactor() *producer {
	if p := s.producers[1]; p.id >= 0 && s.chance(30) || s.odd() && s.chance(30) {
		return p
	}
	return s.producers[0]
}

// claim is who a request says that it is from.
func (s *sequence) claim(p *producer) (id int64, epoch int16) {
	return mostly(s, p.id, p.id, madeUpProducer, -1), mostly(s, p.epoch, p.epoch-1, p.epoch+1, -1)
}

func (s *sequence) initProducer(p *producer) {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version, req.TransactionTimeoutMillis = s.version(kmsg.InitProducerID), mostly[int32](s, patient, 0, -1, math.MaxInt32)
	if p.name != "" {
		req.TransactionalID = mostly(s, &p.name, &p.name, new(""))
	}
	if s.chance(40) {
		req.ProducerID, req.ProducerEpoch = s.claim(p)
	}
	resp, ok := send(s, req)
	if ok {
		p.become(resp.ProducerID, resp.ProducerEpoch)
	}
	s.settleTransaction(p.name)
	if !ok && req.ProducerID >= 0 && p.name != "" && s.isOpenOnlyInServer(p) {
		s.report.excuse(abortedThoughFenced)
		panic(stop{})
	}
}

func (s *sequence) isOpenOnlyInServer(p *producer) bool {
	var open pair[bool]
	for side, l := range s.links {
		open[side] = mentions(tidy(s, l, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.name}}), "Ongoing")
	}
	return !open[0] && open[1]
}

func (s *sequence) writeInTransaction() {
	p, t, version := s.transactor(), s.topic(), s.version(kmsg.Produce)
	partitions := s.partitions(t)
	if version < produceJoins && !s.odd() || s.chance(30) {
		s.addPartitions(p, t, partitions)
	}
	if len(partitions) > 0 && s.chance(85) {
		s.produceAs(p, version, place{t, partitions[0]})
	}
}

func (s *sequence) addPartitions(p *producer, t *topic, partitions []int32) {
	id, epoch := s.claim(p)
	send(s, &kmsg.AddPartitionsToTxnRequest{
		Version: s.version(kmsg.AddPartitionsToTxn), TransactionalID: p.name, ProducerID: id, ProducerEpoch: epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: p.name, ProducerID: id, ProducerEpoch: epoch, VerifyOnly: s.odd(),
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: t.name, Partitions: partitions}},
		}},
	})
}

func (s *sequence) addOffsets(p *producer, group string) {
	req := &kmsg.AddOffsetsToTxnRequest{Version: s.version(kmsg.AddOffsetsToTxn), TransactionalID: p.name, Group: group}
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	send(s, req)
}

func (s *sequence) commitInTransaction() {
	p, who := s.transactor(), s.committer()
	req := &kmsg.TxnOffsetCommitRequest{
		Version: s.version(kmsg.TxnOffsetCommit), TransactionalID: p.name,
		Group: who.group, Generation: who.generation, MemberID: who.id, InstanceID: who.instance,
	}
	if req.Version < commitJoins && !s.odd() {
		s.addOffsets(p, who.group)
	}
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	for _, t := range some(s, s.commits) {
		entry := kmsg.TxnOffsetCommitRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, c := range t.Partitions {
			entry.Partitions = append(entry.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
				Partition: c.Partition, Offset: c.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata,
			})
		}
		req.Topics = append(req.Topics, entry)
	}
	send(s, req)
	s.dropPhantom(who.group)
}

func (s *sequence) endTransaction() {
	if s.offers(kmsg.AddPartitionsToTxn) && s.chance(50) {
		s.writeInTransaction()
	}
	p := s.transactor()
	req := &kmsg.EndTxnRequest{Version: s.version(kmsg.EndTxn), TransactionalID: p.name, Commit: s.chance(60)}
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	for again := true; again; again = s.chance(20) {
		if resp, ok := send(s, req); ok && req.Version >= 5 {
			p.become(resp.ProducerID, resp.ProducerEpoch)
		}
		s.settleTransaction(p.name)
		req.Commit = req.Commit != s.odd()
	}
}

// writeMarkers is for a producer that no coordinator knows, so that it cannot leave a real transaction hanging.
func (s *sequence) writeMarkers() {
	t := s.topic()
	partitions := slices.Compact(slices.Sorted(slices.Values(s.partitions(t)))) // Kafka never answers a repeat
	send(s, &kmsg.WriteTxnMarkersRequest{Version: s.version(kmsg.WriteTxnMarkers), Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: madeUpProducer, ProducerEpoch: int16(s.IntN(3)), Committed: s.chance(50),
		CoordinatorEpoch: s.Int32N(2), TransactionVersion: int8(s.IntN(3)),
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: partitions}},
	}}})
}

func (s *sequence) describeTransactions() {
	ids := some(s, func() string { return mostly(s, s.transactor().name, "") })
	send(s, &kmsg.DescribeTransactionsRequest{Version: s.version(kmsg.DescribeTransactions), TransactionalIDs: ids})
}

func (s *sequence) listTransactions() {
	req := &kmsg.ListTransactionsRequest{
		Version: s.version(kmsg.ListTransactions), DurationFilterMillis: mostly[int64](s, -1, -2, patient),
		TransactionalIDPattern: mostly(s, pick(s, nil, new(".*-x.*")), new(""), new("("), new("x")),
	}
	if s.chance(40) {
		req.StateFilters = some(s, func() string {
			return mostly(s, pick(s, "Ongoing", "Empty", "CompleteCommit", "CompleteAbort"), "ongoing", "Dead", "")
		})
	}
	if s.chance(30) {
		req.ProducerIDFilters = some(s, func() int64 { return s.transactor().id })
	}
	send(s, req)
}
