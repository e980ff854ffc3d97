package controller

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers"
)

// MaxFetchWait is the longest that a Fetch waits for a change.
const MaxFetchWait = 500 * time.Millisecond

// MaxSessionWait is the longest that a change waits for a node to be heard from, or to be missed.
const MaxSessionWait = 5 * time.Second

const maxRegistrationBytes = 64 << 10

// An API is one request that nodes make of the controller.
type API[Req, Resp any] struct {
	rpc.Method[Req, Resp]
	serve func(c *Controller, ctx context.Context, live *sessions, req *Req) (Resp, error)
}

func newAPI[Req, Resp any](key int16, maxBytes int, serve func(*Controller, context.Context, *sessions, *Req) (Resp, error)) API[Req, Resp] {
	return API[Req, Resp]{rpc.Method[Req, Resp]{Key: key, MaxBytes: maxBytes}, serve}
}

var (
	// Register admits a broker's process and returns its epoch.
	Register = newAPI(10010, maxRegistrationBytes, (*Controller).register)
	// SendHeartbeat keeps a broker unfenced.
	SendHeartbeat = newAPI(10011, maxRegistrationBytes, (*Controller).heartbeat)
	// Fetch returns what follows a node's Position, waiting up to MaxFetchWait if nothing does.
	Fetch = newAPI(10012, 1<<10, (*Controller).fetch)
	// Propose commits a change to topics, ISRs or leaders.
	Propose = newAPI(10013, 2*quorum.MaxEntryBytes, (*Controller).propose)
	// Latest returns a version that includes every change acknowledged so far.
	Latest = newAPI(10014, 1<<10, (*Controller).latest)

	// DescribeQuorum says who follows the controller.
	DescribeQuorum = newAPI(10020, 1<<10, (*Controller).describeQuorum)
	// AddVoter gives a node a seat, or moves its seat. The vote follows once it has caught up.
	AddVoter = newAPI(10021, 4<<10, (*Controller).addVoter)
	// RemoveVoter takes a node's seat away.
	RemoveVoter = newAPI(10022, 1<<10, (*Controller).removeVoter)
	// Unregister gives up on a broker that is down.
	Unregister = newAPI(10023, 1<<10, (*Controller).unregister)
)

// Serve answers a request, whether it came from another node or from this one.
func (a API[Req, Resp]) Serve(ctx context.Context, c *Controller, req *Req) (none Resp, _ error) {
	live := c.active.Load()
	if live == nil {
		return none, &rpc.Referral{Err: errNotController, Try: c.quorum.Roster().Voters}
	}
	return a.serve(c, ctx, live, req)
}

func (a API[Req, Resp]) endpoint(c *Controller) rpc.Endpoint {
	return a.Endpoint(c.options.Network, func(ctx context.Context, req *Req) (Resp, error) { return a.Serve(ctx, c, req) })
}

// Routes returns a voter's routes for the control plane.
func (c *Controller) Routes() []handlers.Route { return c.options.Network.Routes(c.endpoints()) }

func (c *Controller) endpoints() []rpc.Endpoint {
	return append(c.quorum.Endpoints(),
		Register.endpoint(c), SendHeartbeat.endpoint(c), Fetch.endpoint(c), Propose.endpoint(c), Latest.endpoint(c),
		DescribeQuorum.endpoint(c), AddVoter.endpoint(c), RemoveVoter.endpoint(c), Unregister.endpoint(c),
		TakeAttendance.endpoint(c))
}

func (c *Controller) register(ctx context.Context, live *sessions, a *metadata.Arrival) (epoch int64, err error) {
	b := &a.Broker
	if tooOld := c.log.image().CheckAge(a); tooOld != nil {
		// The broker stops on hearing this, so it must not come from a controller that has been replaced.
		_, deposed := c.latest(ctx, live, nil)
		return 0, cmp.Or(deposed, tooOld)
	}
	if old, known := c.log.image().Broker(b.ID); known && !old.Fenced && old.Incarnation != b.Incarnation {
		if old.Directory == b.Directory {
			live.end(old) // the new process holds the directory's lock, so the old one is gone
		}
		return 0, reject.With(kerr.DuplicateBrokerRegistration, "another process is still registered as broker %d", b.ID)
	}
	command := &metadata.Command{Arrive: a}
	if c.log.image().Level() < metadata.SecondLevel {
		command = &metadata.Command{Register: b}
	}
	if _, err := c.commit(ctx, command); err != nil {
		return 0, err
	}
	registered, _ := c.log.image().Broker(b.ID)
	if registered.Incarnation != b.Incarnation {
		return 0, reject.With(kerr.DuplicateBrokerRegistration, "another process has just registered as broker %d", b.ID)
	}
	c.logger.Info("registered a broker", "id", b.ID, "epoch", registered.Epoch, "replica_address", b.ReplicaAddr,
		"last_stop", a.Past.Stop, "directory_epoch", a.Past.BrokerEpoch)
	return registered.Epoch, nil
}

// A Heartbeat says how a broker stands.
type Heartbeat struct {
	// Broker has the registration's epoch, the present addresses, and whether it wants to shut down.
	Broker metadata.Broker
	// Applied is the version of the last image that the broker has acted on, and Changes and Era are that image's.
	Applied int64
	Changes int64 `json:",omitempty"`
	Era     int64 `json:",omitempty"`
}

func (c *Controller) heartbeat(ctx context.Context, live *sessions, h *Heartbeat) (none struct{}, err error) {
	ref := metadata.BrokerRef{ID: h.Broker.ID, Epoch: h.Broker.Epoch}
	image := c.log.image()
	b, err := image.Registration(ref)
	if h.Applied > image.Version || image.Forgets(h.Changes, h.Era) {
		err = metadata.ErrOlderThanLogs
	}
	if err != nil {
		// The broker stops on hearing this, so it must not come from a controller that has been replaced.
		if _, deposed := c.latest(ctx, live, nil); deposed != nil {
			return none, deposed
		}
		return none, err
	}
	live.heard(time.Now(), b.ID)
	switch {
	case h.Broker.ShuttingDown && !b.ShuttingDown:
		_, err = c.commit(ctx, &metadata.Command{ShutDown: &ref})
	case b.Fenced && !b.ShuttingDown && h.Applied >= b.Epoch && !live.stalls.holds(b.ID, h.Applied):
		if _, err = c.commit(ctx, &metadata.Command{Unfence: &ref}); err == nil {
			c.logger.Info("unfenced a broker", "id", b.ID)
		}
	case b.ReplicaAddr != h.Broker.ReplicaAddr || !maps.Equal(b.Endpoints, h.Broker.Endpoints):
		_, err = c.commit(ctx, &metadata.Command{Readvertise: &h.Broker})
	}
	return none, err
}

func (c *Controller) propose(ctx context.Context, live *sessions, command *metadata.Command) (metadata.Result, error) {
	if command.ChangesMembership() {
		return metadata.Result{}, reject.With(kerr.InvalidRequest, "only the controller registers and fences brokers")
	}
	if command.DeleteTopics != nil && c.options.KeepTopics {
		return metadata.Result{}, reject.With(kerr.TopicDeletionDisabled, "delete.topic.enable is false on the controller")
	}
	result, err := c.commit(ctx, command)
	if err == nil && command.Report != nil {
		live.stalls.heard(command.Report)
	}
	return result, err
}

func (c *Controller) latest(ctx context.Context, _ *sessions, _ *struct{}) (int64, error) {
	err := await(ctx, c.quorum.ConfirmLeader)
	return c.log.image().Version, err
}
