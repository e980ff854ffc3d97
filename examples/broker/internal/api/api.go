// Package api answers Metadata and the administrative requests, on any node and either plane.
// Reads come from the node's image, and changes go to the controller as commands. The rules of
// Metadata and the topic APIs are the library's.
package api

import (
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/member"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

const (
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
	Member   *member.Member
	Logger   *slog.Logger

	// ControlListener is the name of the listener on which voters reach each other.
	ControlListener string

	// These apply to a topic whose creator does not say.
	DefaultPartitions, DefaultReplicationFactor int32
	OffsetsTopic, TransactionsTopic             InternalTopic

	ConsumerGroups groups.ConsumerLimits // the defaults and bounds of a group's own settings

	AutoCreateTopics bool // whether Metadata may create one
	ModuloPlacement  bool // in place of the striped placer
	KeepTopics       bool // delete.topic.enable=false
	Authorizes       bool // whether ACLs are on

	// Advertised returns the host and port that a listener's clients should connect to. Either may
	// be zero, for the one that they did.
	Advertised func(listener string) (host string, port int32)
	// Settings returns those in force on the node.
	Settings func() *tuning.InForce

	// ReservedUser says why a user may not be given a credential, or returns "". Quotas, which may be nil,
	// are carried to the data plane.
	ReservedUser func(name string) (reason string)
	Quotas       *handlers.LiveQuotas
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
	routes := []handlers.Route{
		route(p, 0, 2, electLeaders),
		route(p, 0, 0, listReassignments),
		route(p, 0, 1, alterReassignments),
		route(p, 0, 2, describeQuorum),
		route(p, 0, 1, addVoter),
		route(p, 0, 0, removeVoter),
		route(p, 0, 0, unregisterBroker),
		p.featuresRoute(),
	}
	routes = append(routes, p.aclRoutes()...)
	for _, api := range topicapi.APIs() {
		routes = append(routes, p.route(api, answerByLibrary))
	}
	return append(routes, p.accountRoutes()...)
}

var errUnknownTopic = reject.With(kerr.UnknownTopicOrPartition, "no topic has this name")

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
