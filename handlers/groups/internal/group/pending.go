package group

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
)

// Kafka keeps a transaction's offsets in transactional batches. Here they are plain records, so that any journal can
// hold them, and a commit rewrites them as ordinary offsets. The keys' versions are far from Kafka's, whose formatters
// skip them.
const (
	pendingKeyVersion, producerKeyVersion = 10_000, 10_001
	levelWithTransactions                 = 2
)

// A pendingKey names an offset that a transaction has committed, and that waits for its marker.
type pendingKey struct {
	producerID int64
	epoch      int16
	group      string
	at         topicPartition
}

type pendingOffset struct {
	pendingKey
	value []byte // of the offset's record

	// superseded is set by an offset that follows it in the journal. As in Kafka, the later request wins.
	superseded bool
}

func (k pendingKey) encode() []byte {
	prefix := kbin.AppendInt16(kbin.AppendInt64(kbin.AppendInt16(nil, pendingKeyVersion), k.producerID), k.epoch)
	return append(prefix, offsetKey(k.group, k.at)...)
}

func (p *pendingOffset) cost() int64 {
	return int64(2*offsetCost + len(p.group) + len(p.at.topic) + len(p.value))
}

// CommitInTransaction is [Shard.Commit] for offsets that count only once [Shard.Mark] has committed them. The
// transaction's coordinator must have said that it includes this shard, after [Shard.Marks] returned marks.
func (s *Shard) CommitInTransaction(now time.Time, producerID int64, epoch int16, marks int,
	req *kmsg.OffsetCommitRequest, answers []kmsg.OffsetCommitResponseTopic,
) *kerr.Error {
	if p := s.producers[producerID]; p != nil && epoch < p.epoch {
		return kerr.InvalidProducerEpoch
	}
	if marks != s.Marks(producerID) { // what was verified may have ended since, and nothing would end it again
		return kerr.ConcurrentTransactions
	}
	if err := s.checkTransactionalCommitter(now, req); err != nil {
		return err
	}
	accepted, _, err := s.acceptOffsets(now, req, answers)
	if err != nil || len(accepted) == 0 {
		return err
	}
	var records []journal.Record
	growth := int64(s.costOfNew(req.Group))
	if s.producers[producerID] == nil {
		growth += producerCost
	}
	for at, o := range accepted {
		p := pendingOffset{pendingKey: pendingKey{producerID, epoch, req.Group, at}}
		p.value = s.offsetRecord(req.Group, at, o).Value
		growth += p.cost()
		records = append(records, journal.Record{Key: p.encode(), Value: p.value})
	}
	if !s.Budget.allows(int(growth)) {
		return kerr.InvalidCommitOffsetSize
	}
	return s.storeAndReplay(records)
}

func (s *Shard) checkTransactionalCommitter(now time.Time, req *kmsg.OffsetCommitRequest) *kerr.Error {
	anonymous := req.Generation < 0 && req.MemberID == "" && req.InstanceID == nil // as all are before KIP-447
	if anonymous && s.groups[req.Group] != nil {
		return nil
	}
	if err := s.checkCommitter(now, req); err != kerr.RebalanceInProgress {
		return err
	}
	return nil // the next owners of the partitions wait for stable offsets
}

func (s *Shard) storeAndReplay(records []journal.Record) *kerr.Error {
	if err := s.store(records); err != nil {
		return err
	}
	for _, r := range records {
		if s.Replay(r) != nil {
			return kerr.UnknownServerError // only a value that was loaded damaged can fail
		}
	}
	return nil
}

// storeInBatches keeps each run of records whole, in batches that fit in the smallest segment.
func (s *Shard) storeInBatches(runs [][]journal.Record) *kerr.Error {
	const batchBytes, recordOverhead = 512 << 10, 32
	var batch []journal.Record
	var size int
	for i, run := range runs {
		batch = append(batch, run...)
		for _, r := range run {
			size += len(r.Key) + len(r.Value) + recordOverhead
		}
		if size >= batchBytes || i == len(runs)-1 {
			if err := s.storeAndReplay(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return nil
}

func (s *Shard) replayPending(record journal.Record) error {
	r := kbin.Reader{Src: record.Key[2:]}
	key := pendingKey{producerID: r.Int64(), epoch: r.Int16()}
	var of kmsg.OffsetCommitKey
	if err := of.ReadFrom(r.Src); err != nil {
		return fmt.Errorf("a pending offset's key: %w", err)
	}
	key.group, key.at = of.Group, topicPartition{of.Topic, of.Partition}
	s.dropPending(key)
	if record.Value == nil {
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(record.Value); err != nil {
		return fmt.Errorf("a pending offset of group %.64q: %w", key.group, err)
	}
	s.groupOrNew(key.group, time.UnixMilli(value.CommitTimestamp))
	if s.pending[key.group] == nil {
		s.pending[key.group] = map[topicPartition][]*pendingOffset{}
	}
	p := &pendingOffset{pendingKey: key, value: bytes.Clone(record.Value)}
	s.pending[key.group][key.at] = append(s.pending[key.group][key.at], p)
	s.producerOrNew(key.producerID).pending[key] = p
	s.Budget.used.Add(p.cost())
	return nil
}

func (s *Shard) dropPending(key pendingKey) {
	owner := s.producers[key.producerID]
	if owner == nil || owner.pending[key] == nil {
		return
	}
	p, ofGroup := owner.pending[key], s.pending[key.group]
	s.Budget.used.Add(-p.cost())
	delete(owner.pending, key)
	ofGroup[key.at] = slices.DeleteFunc(ofGroup[key.at], func(other *pendingOffset) bool { return other == p })
	if len(ofGroup[key.at]) == 0 {
		delete(ofGroup, key.at)
	}
	if len(ofGroup) == 0 {
		delete(s.pending, key.group)
	}
}

func (s *Shard) supersedePending(id string, at topicPartition) {
	for _, p := range s.pending[id][at] {
		p.superseded = true
	}
}

// erasePending keeps transactions that are open from bringing deleted offsets back.
func (s *Shard) erasePending(id string, partitions []topicPartition) *kerr.Error {
	var tombstones [][]journal.Record
	for _, at := range partitions {
		for _, p := range s.pending[id][at] {
			tombstones = append(tombstones, []journal.Record{{Key: p.encode()}})
		}
	}
	return s.storeInBatches(tombstones)
}

// RefuseUnstable takes out of an answer of [Shard.Fetch] the offsets that an open transaction may change (KIP-447).
func (s *Shard) RefuseUnstable(id string, answers []kmsg.OffsetFetchResponseGroupTopic) {
	for _, t := range answers {
		for i, p := range t.Partitions {
			if len(s.pending[id][topicPartition{t.Topic, p.Partition}]) > 0 {
				t.Partitions[i] = kmsg.OffsetFetchResponseGroupTopicPartition{
					Partition: p.Partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""),
					ErrorCode: kerr.UnstableOffsetCommit.Code,
				}
			}
		}
	}
}
