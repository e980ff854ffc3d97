package txn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
)

// The records are Kafka's, so its formatter reads them.
const keyVersion, valueVersion = 0, 1

// These are fields of our own, numbered far from Kafka's. Without the first a producer that missed an answer
// would be fenced by a failover.
const formerTag, serialTag = 10_000, 10_001

func key(id string) []byte {
	return (&kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}).AppendTo(nil)
}

func (t *transaction) record() journal.Record {
	value := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: t.producer.ID, ProducerEpoch: t.producer.Epoch,
		TimeoutMillis: t.timeoutMillis, State: t.state, Topics: t.topics(),
		LastUpdateTimestamp: t.updated, StartTimestamp: t.started,
		PreviousProducerID: -1, NextProducerID: t.nextID, NextProducerEpoch: -1, ClientTransactionVersion: t.version,
	}
	if t.former != Nobody {
		value.UnknownTags.Set(formerTag, kbin.AppendInt16(kbin.AppendInt64(nil, t.former.ID), t.former.Epoch))
	}
	if t.serial != 0 {
		value.UnknownTags.Set(serialTag, kbin.AppendInt64(nil, t.serial))
	}
	return journal.Record{Key: key(t.id), Value: value.AppendTo(nil)}
}

// Replay applies one record of the journal. Call [Shard.Resume] after the last.
func (s *Shard) Replay(record journal.Record) error {
	var k kmsg.TxnMetadataKey
	if err := k.ReadFrom(record.Key); err != nil || k.Version != keyVersion {
		return errors.New("a record's key is not a transactional id")
	}
	if record.Value == nil {
		s.forget(k.TransactionalID)
		return nil
	}
	t, err := readValue(record.Value)
	if err != nil {
		return fmt.Errorf("transactional id %.64q: %w", k.TransactionalID, err)
	}
	t.id = k.TransactionalID
	s.adopt(t)
	return nil
}

func readValue(value []byte) (*transaction, error) {
	var v kmsg.TxnMetadataValue
	if err := v.ReadFrom(value); err != nil {
		return nil, err
	}
	if v.Version < 0 || v.Version > valueVersion || v.State < empty || v.State > completeAbort {
		return nil, fmt.Errorf("version %d or state %d is unknown", v.Version, v.State)
	}
	t := &transaction{
		producer: Producer{v.ProducerID, v.ProducerEpoch}, former: Nobody, nextID: v.NextProducerID,
		state: v.State, version: v.ClientTransactionVersion, timeoutMillis: v.TimeoutMillis,
		started: v.StartTimestamp, updated: v.LastUpdateTimestamp,
	}
	v.UnknownTags.Each(func(tag uint32, field []byte) {
		switch r := (kbin.Reader{Src: field}); tag {
		case formerTag:
			t.former = Producer{r.Int64(), r.Int16()}
		case serialTag:
			t.serial = r.Int64()
		}
	})
	for _, topic := range v.Topics {
		for _, index := range topic.Partitions {
			t.partitions = append(t.partitions, Partition{Topic: topic.Topic, Partition: index})
		}
	}
	slices.SortFunc(t.partitions, comparePartitions)
	return t, nil
}
