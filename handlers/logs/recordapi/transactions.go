package recordapi

import (
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

// Transactions is what partitions need of the coordinators. Its methods are called off the workers,
// and may block until their context ends. An error that wraps a [kerr.Error] is shown to the client.
type Transactions interface {
	// Verify asks a transaction's coordinator whether it may write to some partitions (KIP-890). It
	// returns nil if it may write to all, or else a result for each, as AddPartitionsToTxn has them.
	// It asks once: Produce retries CONCURRENT_TRANSACTIONS, and translates the codes for its client.
	Verify(ctx context.Context, v Verification) []error

	// MarkOffsets writes a marker to a partition of the offsets topic, through the groups' coordinator
	// on this node. It returns once every in-sync replica has the marker.
	MarkOffsets(ctx context.Context, partition int32, m Marker) error
}

// A Verification names the partitions to which a transaction is about to write its first batches.
// Nothing in it is on loan.
type Verification struct {
	TransactionalID string
	ProducerID      int64
	ProducerEpoch   int16
	Partitions      []TopicPartition

	// Add asks for the partitions to be added to the transaction, as from Produce v12. Otherwise the
	// producer must have added them.
	Add bool

	// Ended is the highest [records.Marker.Serial] that the partitions have had in this epoch. A coordinator
	// that takes that transaction to be open has been deposed.
	Ended int64
}

// A TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// A Marker is one that a coordinator wants written.
type Marker struct {
	records.Marker

	// TransactionVersion is 2 or more if the producer's epoch was raised for this marker (KIP-1228).
	TransactionVersion int8
}

// serialTag is a tagged field of our own, numbered far from Kafka's.
const serialTag = 10_000

// SerialTags carries [records.Marker.Serial] in a marker of WriteTxnMarkers, or [Verification.Ended] in a
// transaction of AddPartitionsToTxn.
func SerialTags(serial int64) (tags kmsg.Tags) {
	if serial != 0 {
		tags.Set(serialTag, binary.BigEndian.AppendUint64(nil, uint64(serial)))
	}
	return tags
}

// SerialIn reads what [SerialTags] wrote. It returns 0 if there is none.
func SerialIn(tags kmsg.Tags) (serial int64) {
	tags.Each(func(tag uint32, field []byte) {
		if tag == serialTag && len(field) == 8 {
			serial = int64(binary.BigEndian.Uint64(field))
		}
	})
	return serial
}
