package txn

import (
	"cmp"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// MaxIDBytes is the longest transactional id that the stored format can hold.
	MaxIDBytes = math.MaxInt16

	// MaxPartitions is the most that one transaction may write to.
	MaxPartitions = 20_000

	// maxStoredBytes bounds the list of those partitions, so that the record which ends a transaction fits in the
	// smallest segment.
	maxStoredBytes = 512 << 10

	// These estimate the memory behind each thing held, beyond its strings.
	transactionCost, partitionCost = 256, 32

	// lastEpoch is the last that a producer is given. The one above it is for the markers that end it.
	lastEpoch = math.MaxInt16 - 1

	// withNewEpoch is the version of the protocol in which every transaction ends in a new epoch (KIP-890).
	withNewEpoch = 2
)

const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

// A Producer is one holder of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// Nobody is what a request or a reply has in place of a producer.
var Nobody = Producer{-1, -1}

// A Partition is one that a transaction writes to.
type Partition = recordapi.TopicPartition

func comparePartitions(a, b Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// A transaction is a transactional id, with its current or last transaction. One that a shard holds never changes.
type transaction struct {
	id       string
	producer Producer
	// former is what the id's holder was until its epoch was last raised. It may have missed that answer, so it may
	// ask again. It is Nobody once the holder has used its new epoch, and after the id has changed hands.
	former Producer
	// nextID is the producer id that follows an ending which uses up the epochs, or else -1.
	nextID int64
	// serial is how many transactions have begun in the producer's epoch.
	serial int64

	state            kmsg.TransactionState
	version          int16       // of the protocol by which it ended
	partitions       []Partition // in order
	timeoutMillis    int32
	started, updated int64 // Unix milliseconds; started is -1 before the first transaction
}

func (t *transaction) isEnding() bool { return t.state == prepareCommit || t.state == prepareAbort }

func (t *transaction) deadline() time.Time { return time.UnixMilli(t.started + int64(t.timeoutMillis)) }

// holder is the producer that may begin the next transaction.
func (t *transaction) holder() Producer {
	if t.nextID >= 0 {
		return Producer{ID: t.nextID}
	}
	return t.producer
}

func (t *transaction) cost() int64 {
	bytes := transactionCost + len(t.id)
	for _, p := range t.partitions {
		bytes += partitionCost + len(p.Topic)
	}
	return int64(bytes)
}

// An Ending is a transaction that has been decided, and whose markers may not all be written.
type Ending struct {
	ID         string
	Marker     recordapi.Marker // but for the coordinator's epoch
	Partitions []Partition      // not to be changed
}

func (t *transaction) ending() Ending {
	return Ending{ID: t.id, Partitions: t.partitions, Marker: recordapi.Marker{
		Marker: records.Marker{
			ProducerID: t.producer.ID, ProducerEpoch: t.producer.Epoch, Commit: t.state == prepareCommit,
			Serial: t.serial,
		},
		TransactionVersion: int8(t.version),
	}}
}

// topics groups the partitions, as records and replies have them.
func (t *transaction) topics() (topics []kmsg.TxnMetadataValueTopic) {
	for i, p := range t.partitions {
		if i == 0 || p.Topic != t.partitions[i-1].Topic {
			topics = append(topics, kmsg.TxnMetadataValueTopic{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Partition)
	}
	return topics
}

func (t *transaction) tooLarge() bool {
	const perTopic, perPartition = 6, 4
	bytes := perPartition * len(t.partitions)
	for i, p := range t.partitions {
		if i == 0 || p.Topic != t.partitions[i-1].Topic {
			bytes += perTopic + len(p.Topic)
		}
	}
	return len(t.partitions) > MaxPartitions || bytes > maxStoredBytes
}
