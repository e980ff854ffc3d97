// Package recordapi holds Kafka's rules for the requests that write and read records, one file per
// API. Package logs serves them over any store. Use this package directly in a server that
// replicates its own logs, by implementing [Backend]. [Followers], [Racks] and [Transactions] each add
// one feature, and may be left out.
package recordapi

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// MaxEntries caps the topics, and the partitions, that one request names. A reply has an entry
	// for each, so this bounds replies too.
	MaxEntries = requests.MaxEntries

	// maxWriteWait caps the timeout that a write or a deletion names.
	maxWriteWait = 5 * time.Minute
)

// Options are what the routes need. Only Backend is required.
type Options struct {
	// Backend has the partitions.
	Backend Backend

	// Followers may be nil, if nothing replicates by fetching.
	Followers Followers

	// Racks may be nil, and only leaders then serve consumers.
	Racks Racks

	// Transactions may be nil, and transactional batches and markers are then refused.
	Transactions Transactions

	// InitTransactional answers an InitProducerId that names a transactional id. It is called off the workers, and
	// may block. If it is nil, those requests are refused.
	InitTransactional func(context.Context, *kmsg.InitProducerIDRequest, *kmsg.InitProducerIDResponse)

	// Explain is given each failure that is not a refusal, to log. It returns what the client is told.
	// By default that is KAFKA_STORAGE_ERROR, without the cause.
	Explain func(error) *records.Error

	// Remote says that the logs are far away. Searches by time then run off the workers. And as a
	// write waits in memory, its request counts against the plane's budget until it is done, even
	// with acks=0, so that slow storage stops the server from reading more.
	Remote bool

	// FetchSessions is how many consumers may have a fetch session at once. The default is 1,000, and a
	// negative number allows none. Followers' sessions are counted apart.
	FetchSessions int
}

type server struct {
	Options
	consumerSessions, followerSessions *sessionCache

	heldRequests handlers.Local[int] // how many of a connection's Produce requests have yet to write
	compressors  *semaphore.Weighted // a place for each batch that is being compressed again, for half of the CPUs
}

// Routes returns Produce, Fetch, ListOffsets, OffsetForLeaderEpoch, InitProducerId, DeleteRecords,
// DescribeProducers and, if there are transactions, WriteTxnMarkers.
func Routes(opts Options) []handlers.Route {
	s := &server{
		Options:          opts,
		consumerSessions: newSessionCache(cmp.Or(opts.FetchSessions, defaultSessions), consumerSessionBytes),
		followerSessions: newSessionCache(followerSessions, followerSessionBytes),
		compressors:      semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0)/2, 1))),
	}
	routes := []handlers.Route{
		handlers.Typed(3, 13, s.produce).Overlapping(),
		handlers.Typed(4, 18, s.fetch),
		handlers.Typed(1, 11, s.listOffsets),
		handlers.Typed(2, 4, s.offsetForLeaderEpoch),
		requests.InitProducerID(opts.Backend.AwaitProducerID, opts.InitTransactional),
		handlers.Typed(0, 2, s.deleteRecords),
		handlers.Typed(0, 0, s.describeProducers),
	}
	if opts.Transactions != nil {
		routes = append(routes, handlers.Typed(1, 2, s.writeTxnMarkers).Overlapping())
	}
	return routes
}

var (
	errRepeated = reject.With(kerr.InvalidRequest, "the request names this partition more than once")
	errInternal = reject.With(kerr.InvalidTopicException, "clients may not change an internal topic")
	errStorage  = &records.Error{Code: kerr.KafkaStorageError, Reason: "the server cannot use its storage"}
)

func (s *server) refusal(err error) *records.Error {
	if refusal := reject.From(err); refusal != nil {
		return refusal
	}
	if s.Explain == nil {
		return errStorage
	}
	return s.Explain(err)
}

func (s *server) errorCode(err error) int16 {
	if err == nil {
		return 0
	}
	return s.refusal(err).Code.Code
}

// A lookup is a topic, or the error that each of its partitions gets.
type lookup struct {
	topic Topic
	err   error
}

func (s *server) topicNamed(name string) lookup {
	topic, err := s.Backend.Topic(name)
	return lookup{topic, err}
}

func (s *server) topicFor(version int16, name string, id [16]byte) lookup {
	if version < requests.FirstWithTopicIDs {
		return s.topicNamed(name)
	}
	topic, err := s.Backend.TopicByID(id)
	return lookup{topic, err}
}

func (l lookup) forWriting() lookup {
	if l.err == nil && l.topic.Internal() {
		return lookup{err: errInternal}
	}
	return l
}

func (l lookup) partition(index int32) (Partition, error) {
	if l.err != nil {
		return nil, l.err
	}
	return l.topic.Partition(index)
}

// A partitionSet holds the partitions that one request has named so far.
type partitionSet map[Partition]struct{}

// add refuses a repeat, so that a request costs each partition at most one read or write.
func (seen partitionSet) add(l lookup, index int32) (Partition, error) {
	p, err := l.partition(index)
	if err != nil {
		return nil, err
	}
	if _, repeated := seen[p]; repeated {
		return nil, errRepeated
	}
	seen[p] = struct{}{}
	return p, nil
}

// claim is add for a partition that this node must lead.
func (seen partitionSet) claim(l lookup, index, epoch int32) (Partition, Standing, error) {
	p, err := seen.add(l, index)
	if err != nil {
		return nil, Standing{}, err
	}
	standing, err := p.Leading(epoch)
	return p, standing, err
}
