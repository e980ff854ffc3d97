package recordapi

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/protocol/records"
)

// A Backend is one node's partitions.
//
// The methods of this package's interfaces are called concurrently, on workers, so none may wait
// for more than a local disk, unless it says so. An error that is or wraps a [records.Error] is
// shown to the client. Any other goes to [Options.Explain].
type Backend interface {
	// Topic and TopicByID refuse one that does not exist, with UNKNOWN_TOPIC_OR_PARTITION and UNKNOWN_TOPIC_ID.
	Topic(name string) (Topic, error)
	TopicByID(id [16]byte) (Topic, error)

	// Await is [handlers.Waitlist.Await]. It tries again when one of the partitions has a new high
	// watermark or leader, or one of its writes or deletions may be done.
	Await(ctx context.Context, c *handlers.Call, partitions []Partition, timeout time.Duration, try Attempt) error

	// AwaitProducerID calls answer once, with an id that no producer has had, or with ok false if
	// none is to be had in time. It may delay the call, and its result is the handler's.
	AwaitProducerID(ctx context.Context, c *handlers.Call, answer func(id int64, ok bool)) error
}

// An Attempt is one try to finish a call that waits. Last is set when there will be no other.
type Attempt = func(ctx context.Context, last bool) (done bool, err error)

// A Topic is the result of a look-up, and is used for one request.
type Topic interface {
	// Name returns the name by which clients know it.
	Name() string
	// Internal reports whether clients may only read it.
	Internal() bool
	// Partition returns equal values for the same partition, which this node need not lead.
	Partition(index int32) (Partition, error)
}

// A Partition is a log of record batches, as one node has it.
type Partition interface {
	// Leading fails unless this node leads the partition and [CheckEpoch] passes.
	Leading(epoch int32) (Standing, error)

	// Bounds returns the first offset that the log holds, and the one after its last.
	Bounds() (start, end int64)

	// Append gives a validated batch its offsets, by the rules of package producers, and writes it.
	// The batch is on loan. With allReplicas, as for acks=all, the write is done only once every
	// in-sync replica has it. A repeated batch waits for its original. Verified may be nil.
	Append(b records.Batch, allReplicas bool, verified *producers.Verified) (baseOffset int64, _ Pending, _ error)

	// AppendMarker is Append for the end of a transaction, which is done once every in-sync replica has it.
	AppendMarker(m Marker) (written Pending, err error)

	// Read finds records, or fails with [CheckOffset]'s error. It sets the slice's Start even then.
	Read(q Query) (Slice, error)

	// Aborted is [producers.Aborted.Between], without the transactions whose markers may have been removed.
	Aborted(from, below int64) producers.Aborted

	// Producers is [producers.State.Describe].
	Producers() []producers.Description

	// Watchers always returns the same value. Notify it after any change to what Leading returns, to the
	// log's start, or to what a look-up of the partition finds.
	Watchers() *Watchers

	// CountConsumed is told the size of the records that a consumer is sent.
	CountConsumed(bytes int64)

	// DeleteBefore starts to raise the log's start to a committed offset, if the node still leads in
	// that epoch. Once it is done, lowWatermark has the lowest start of any replica that could lead.
	DeleteBefore(offset int64, leaderEpoch int32, lowWatermark *int64) (deleted Pending, err error)

	// EpochAt returns the leader epoch in which an offset was written, or NoEpoch.
	EpochAt(offset int64) int32

	// EndOfEpoch finds the log's largest epoch that is no larger than an earlier leader's (KIP-279).
	EndOfEpoch(epoch int32) EpochEnd

	// FirstAtOrAfter finds the first record whose timestamp is at least the one given, or NoMatch.
	// MaxTimestamp returns the largest timestamp below an offset, or [records.NoTimestamp].
	// Both charge what they read to the budget, and may block if [Options.Remote] is set.
	FirstAtOrAfter(ctx context.Context, timestamp int64, budget *records.Budget) (Match, error)
	MaxTimestamp(ctx context.Context, below int64, budget *records.Budget) (int64, error)
}

// A Pending reports whether a change can be answered, and with what. After an error, the change may
// or may not last.
type Pending func() (done bool, err error)

// A Standing is a leader's view of its partition at one moment.
type Standing struct {
	LeaderEpoch   int32
	HighWatermark int64 // consumers may read the offsets below it
	LastStable    int64 // is [producers.State.LastStable], but not below the log's start

	// Config is the topic's settings. Requests keep it, so replace it when they change.
	Config *topicconfig.Config

	// Settled is false while a new leader's high watermark may still trail the last leader's (KIP-207).
	Settled bool

	// Following is set in the view of a follower, which only [Racks] gives.
	Following bool
}

// A Query asks for up to MaxBytes of batches, from the one that holds Offset.
type Query struct {
	Offset, MaxBytes int64

	// Below is where the log ends for a consumer: the high watermark, or the last stable offset. It is
	// Uncommitted for a follower.
	Below int64

	// AtLeastOne asks for the first batch whatever its size. Otherwise one that is too large gives none.
	AtLeastOne bool
}

// A Slice is the answer to a [Query]. Its last batch may be cut short. The records, if Length is
// not zero, are in the file region, unless Load is set.
type Slice struct {
	protocol.FileRegion

	// Load returns the records, if the slice is to be sent. With Slow set it is called off the
	// workers and may block, and Length is an estimate.
	Load func(ctx context.Context) ([]byte, error)
	Slow bool

	Start int64 // of the log
	More  bool  // the log goes on after the slice
}

func (s *Slice) release() {
	if s.Release != nil {
		s.Release()
	}
	*s = Slice{Start: s.Start}
}

// bytes returns the records. It blocks if the slice is Slow.
func (s *Slice) bytes(ctx context.Context) ([]byte, error) {
	switch {
	case s.Length == 0:
		return nil, nil
	case s.Load != nil:
		return s.Load(ctx)
	}
	batches := make([]byte, s.Length)
	_, err := s.File.ReadAt(batches, s.Offset)
	return batches, err
}

// An EpochEnd is a leader epoch, and the offset after its last record.
type EpochEnd struct {
	Epoch int32
	End   int64
}

// A Match is the record found by a search for a timestamp.
type Match struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// NoMatch is the result when no record is late enough. Its fields are the ones that Kafka sends then.
var NoMatch = Match{Offset: -1, Timestamp: records.NoTimestamp, LeaderEpoch: NoEpoch}

const (
	// NoEpoch is the leader epoch of an empty log, and what a client sends to skip [CheckEpoch].
	NoEpoch = -1
	// Uncommitted lets a [Query] read to the end of the log.
	Uncommitted = 1<<63 - 1
)

var (
	errOldEpoch = reject.With(kerr.FencedLeaderEpoch, "the leader's epoch is newer")
	errNewEpoch = reject.With(kerr.UnknownLeaderEpoch, "the leader's epoch is older")
)

// CheckEpoch compares the leader epoch that a request names with the one that the node knows (KIP-320).
func CheckEpoch(named, known int32) error {
	switch {
	case named > known:
		return errNewEpoch
	case named < known && named != NoEpoch:
		return errOldEpoch
	}
	return nil
}

// CheckOffset says whether a log with these bounds may be read from an offset.
func CheckOffset(offset, start, end int64) error {
	if offset < start || offset > end {
		return reject.With(kerr.OffsetOutOfRange, "offset %d is outside %d to %d", offset, start, end)
	}
	return nil
}
