// Package topicapi holds Kafka's rules for Metadata, DescribeCluster and the requests that create,
// delete, extend and configure topics, one file per API. Package logs serves them over any store. Use
// this package directly in a server that keeps its own metadata, by implementing [Cluster].
package topicapi

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol"
)

const (
	// maxEntries caps the topics, and the partitions, that one request names.
	maxEntries = 20_000

	// maxTopicChanges is how many topics one request may create, delete, extend or configure.
	maxTopicChanges = 2000

	// A request waits for the cluster for its own timeout, within these bounds.
	minWait, maxWait = 5 * time.Second, time.Minute

	// readWait is how long a request that can be answered from the current view waits for a better one.
	readWait = time.Second
)

// A Server answers requests from a Cluster. It has no state, so one may be made for each request.
type Server struct {
	Cluster Cluster      // is required
	NodeID  int32        // of the node that answers
	Logger  *slog.Logger // is told of topics that are created or deleted; by default nothing is logged
	Rights  acl.Rights   // the client's, from acl.RightsOf; nil is unlimited

	AutoCreateTopics bool // whether Metadata may create one
	ModuloPlacement  bool // places replicas in order of node id, where Kafka starts at random
	KeepTopics       bool // delete.topic.enable=false

	// AdmitSetting, if set, may refuse a valid value for a topic's setting, before it is stored.
	AdmitSetting func(name, value string) error

	// Controllers, if set, returns a controller quorum's members and its leader, for DescribeCluster.
	Controllers func(ctx context.Context) (voters []Node, leader int32)
}

// APIs returns those that [Server.Answer] takes.
func APIs() []protocol.API {
	return []protocol.API{
		{Key: int16(kmsg.Metadata), MinVersion: 0, MaxVersion: 13},
		{Key: int16(kmsg.DescribeCluster), MinVersion: 0, MaxVersion: 2},
		{Key: int16(kmsg.CreateTopics), MinVersion: 2, MaxVersion: 7},
		{Key: int16(kmsg.DeleteTopics), MinVersion: 1, MaxVersion: 6},
		{Key: int16(kmsg.CreatePartitions), MinVersion: 0, MaxVersion: 3},
		{Key: int16(kmsg.DescribeConfigs), MinVersion: 1, MaxVersion: 4},
		{Key: int16(kmsg.IncrementalAlterConfigs), MinVersion: 0, MaxVersion: 1},
		{Key: int16(kmsg.AlterConfigs), MinVersion: 0, MaxVersion: 2},
		{Key: int16(kmsg.ListConfigResources), MinVersion: 0, MaxVersion: 1},
	}
}

// Answer fills in resp, which must be of req's kind. It blocks when the cluster does, so call it
// through handlers.Go. An error means that the connection should be closed.
func (s *Server) Answer(ctx context.Context, req kmsg.Request, resp kmsg.Response) error {
	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		return s.describeMetadata(ctx, req, resp.(*kmsg.MetadataResponse))
	case *kmsg.DescribeClusterRequest:
		return s.describeCluster(ctx, req, resp.(*kmsg.DescribeClusterResponse))
	case *kmsg.CreateTopicsRequest:
		return s.createTopics(ctx, req, resp.(*kmsg.CreateTopicsResponse))
	case *kmsg.DeleteTopicsRequest:
		return s.deleteTopics(ctx, req, resp.(*kmsg.DeleteTopicsResponse))
	case *kmsg.CreatePartitionsRequest:
		return s.createPartitions(ctx, req, resp.(*kmsg.CreatePartitionsResponse))
	case *kmsg.DescribeConfigsRequest:
		return s.describeConfigs(ctx, req, resp.(*kmsg.DescribeConfigsResponse))
	case *kmsg.IncrementalAlterConfigsRequest:
		return s.alterConfigs(ctx, req, resp.(*kmsg.IncrementalAlterConfigsResponse))
	case *kmsg.ListConfigResourcesRequest:
		return s.listConfigResources(ctx, req, resp.(*kmsg.ListConfigResourcesResponse))
	case *kmsg.AlterConfigsRequest:
		return s.replaceConfigs(ctx, req, resp.(*kmsg.AlterConfigsResponse))
	}
	return fmt.Errorf("%s is not a topic API", kmsg.NameForKey(req.Key()))
}

// These are built once, since a request can earn thousands of them.
var (
	errRepeated      = reject.With(kerr.InvalidRequest, "the request names this topic more than once")
	errTooManyTopics = reject.With(kerr.PolicyViolation, "one request may name at most %d topics", maxTopicChanges)
	errInternalTopic = reject.With(kerr.InvalidTopicException,
		"an internal topic cannot be deleted or given more partitions, as what it stores would be lost")
)

// CheckEntries returns an error, which should close the connection, if a request names too many
// topics or partitions to be answered.
func CheckEntries(count int) error {
	if count > maxEntries {
		return fmt.Errorf("the request names %d topics or partitions; the limit is %d", count, maxEntries)
	}
	return nil
}

// WithTimeout gives a change the time that its request names, but from 5 seconds to a minute.
func WithTimeout(ctx context.Context, timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(max(time.Duration(timeoutMillis)*time.Millisecond, minWait), maxWait))
}

func (s *Server) rights() acl.Rights {
	if s.Rights == nil {
		return acl.Unlimited{}
	}
	return s.Rights
}

func (s *Server) logChange(message string, args ...any) {
	if s.Logger != nil {
		s.Logger.Info(message, args...)
	}
}

// freshView settles for the current view if the latest is slow to come.
func (s *Server) freshView(ctx context.Context) View {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	if view, err := s.Cluster.Latest(ctx); err == nil {
		return view
	}
	return s.Cluster.Current()
}

func topicNamed(view View, name string) (Topic, error) {
	if t, found := view.Topic(name); found {
		return t, nil
	}
	return Topic{}, reject.ErrUnknownTopic
}

// configuredTopic is topicNamed for the APIs of settings, which tell a name that no topic can have.
func configuredTopic(view View, name string) (Topic, error) {
	if err := topicconfig.CheckName(name); err != nil {
		return Topic{}, err
	}
	return topicNamed(view, name)
}

func topicWithID(view View, id [16]byte) (Topic, error) {
	if t, found := view.TopicByID(id); found {
		return t, nil
	}
	return Topic{}, reject.ErrUnknownTopicID
}
