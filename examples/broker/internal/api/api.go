// Package api answers Metadata and the administrative requests, on any node and either plane, one
// file per API. Reads come from the node's image, and changes go to the controller as commands.
package api

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/member"
	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/quorum"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

const (
	// maxEntries caps the topics, and the partitions, that one request names.
	maxEntries = 20_000

	// maxTopicChanges is how many topics one request may create, delete, extend or configure.
	maxTopicChanges = 2000

	// A request waits for the controller for its own timeout, within these bounds.
	minWait, maxWait = 5 * time.Second, time.Minute

	// readWait is how long a request that can be answered without the controller waits for it.
	readWait = time.Second

	// How many requests may be computing at once.
	dataTurns, controlTurns = 4, 1
)

// Config is what the routes need.
type Config struct {
	NodeID   int32
	IsBroker bool
	Rack     string // empty for none
	Voters   []quorum.Voter
	Member   *member.Member
	Logger   *slog.Logger

	// These apply to a topic whose creator does not say.
	DefaultPartitions, DefaultReplicationFactor int32
	TopicDefaults                               topicconfig.Defaults
	OffsetsTopic                                OffsetsTopic

	AutoCreateTopics bool // whether Metadata may create one
	ModuloPlacement  bool // in place of the striped placer

	// Advertised returns the host and port that a listener's clients should connect to. Either may
	// be zero, for the one that they did.
	Advertised func(listener string) (host string, port int32)
	// Settings returns the node's own settings, for DescribeConfigs.
	Settings func() []Setting
}

// DataRoutes returns the routes for the data plane. Call it before the member starts.
func DataRoutes(config Config) []handlers.Route {
	p := newPlane(config, false, dataTurns)
	return append(p.routes(), route(p, 0, 6, findCoordinator))
}

// ControlRoutes returns the same APIs for the control plane, where they share nothing with the data plane's.
func ControlRoutes(config Config) []handlers.Route {
	return newPlane(config, true, controlTurns).routes()
}

func (p *plane) routes() []handlers.Route {
	return []handlers.Route{
		route(p, 0, 13, describeMetadata),
		route(p, 0, 2, describeCluster),
		route(p, 2, 7, createTopics),
		route(p, 1, 6, deleteTopics),
		route(p, 0, 3, createPartitions),
		route(p, 1, 4, describeConfigs),
		route(p, 0, 1, alterConfigs),
		route(p, 0, 2, electLeaders),
		route(p, 0, 0, listReassignments),
		route(p, 0, 1, alterReassignments),
		route(p, 0, 2, replaceConfigs),
	}
}

// These are built once, since a request can earn thousands of them.
var (
	errUnknownTopic   = reject.With(kerr.UnknownTopicOrPartition, "no topic has this name")
	errUnknownTopicID = reject.With(kerr.UnknownTopicID, "no topic has this id")
	errRepeated       = reject.With(kerr.InvalidRequest, "the request names this topic more than once")
	errTooManyTopics  = reject.With(kerr.PolicyViolation, "one request may name at most %d topics", maxTopicChanges)
)

// checkEntries returns an error, which closes the connection, if a request is too large to answer.
func checkEntries(count int) error {
	if count > maxEntries {
		return fmt.Errorf("the request names %d topics or partitions; the limit is %d", count, maxEntries)
	}
	return nil
}

func waitFor(ctx context.Context, timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(max(time.Duration(timeoutMillis)*time.Millisecond, minWait), maxWait))
}

// explain returns the error code and message for a reply.
func explain(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	refusal := metadata.RefusalOf(err)
	return refusal.Code, &refusal.Reason
}

func topicNamed(image *metadata.Image, name string) (*metadata.Topic, error) {
	if t := image.Topic(name); t != nil {
		return t, nil
	}
	return nil, errUnknownTopic
}

func topicWithID(image *metadata.Image, id [16]byte) (*metadata.Topic, error) {
	if t := image.TopicByID(id); t != nil {
		return t, nil
	}
	return nil, errUnknownTopicID
}
