package recordapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/api/apitest"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/reactor/client"
)

const (
	patience = time.Minute
	glance   = 2 * time.Millisecond
)

// strangerTopic is on no broker.
var strangerTopic = &metadata.Topic{Name: "stranger", ID: [16]byte{1}}

// A cluster is brokers behind real sockets. The test plays the controller, on the real state machine.
type cluster struct {
	t testing.TB

	// These apply to brokers started afterwards.
	maxLag, fetchWait time.Duration
	cleanEvery        time.Duration
	producerExpiry    time.Duration
	cleanerRate       func() int64
	openSegments      int
	plane             planes.Plane
	middleware        []handlers.Middleware
	transactions      Transactions

	mu      sync.Mutex
	image   *metadata.Image
	brokers map[int32]*fixture
}

// A fixture is one process of a broker.
type fixture struct {
	*cluster
	id       int32
	epoch    int64
	path     string
	dir      *datadir.Dir
	replicas *replica.Manager
	server   *planestest.Server

	cutOff     atomic.Bool // it neither hears from the controller nor reaches it
	unanswered atomic.Bool // its proposals take effect, but it is not told
	proposals  atomic.Int32
}

func newCluster(t testing.TB) *cluster {
	return &cluster{t: t, image: new(metadata.Image), brokers: map[int32]*fixture{}, maxLag: time.Hour}
}

// newFixture starts a cluster of one.
func newFixture(t *testing.T, middleware ...handlers.Middleware) *fixture {
	c := newCluster(t)
	c.middleware = middleware
	return c.start(0, t.TempDir())
}

func (c *cluster) startAll(n int32) (brokers []*fixture) {
	for id := range n {
		brokers = append(brokers, c.start(id, c.t.TempDir()))
	}
	return brokers
}

func (c *cluster) start(id int32, path string) *fixture {
	t := c.t
	logger := slog.New(slog.NewTextHandler(t.Output(), nil)).With("broker", id)
	dir, err := datadir.Open(path, id)
	require.NoError(t, err)
	f := &fixture{cluster: c, id: id, path: path, dir: dir}
	f.replicas = replica.NewManager(replica.Options{
		NodeID: id, Dir: dir, Controller: f, Dial: client.Dialer{}.Dial, Logger: logger, MaxLag: c.maxLag, FetchWait: c.fetchWait,
		RetentionCheck: c.cleanEvery, CleanerBackoff: c.cleanEvery, OpenSegments: c.openSegments,
		ProducerExpiration: c.producerExpiry, CleanerRate: c.cleanerRate,
	})
	t.Cleanup(f.closeLogs)
	plane := c.plane
	plane.Listeners = []planes.Listener{{Name: "data"}, {Name: "public"}}
	isBroker := func(conn *handlers.Conn) bool { return conn.Listener() == "data" }
	plane.Mux = handlers.NewMux(Routes(f.replicas, c.transactions, isBroker, 1000, logger)...)
	plane.Mux.Use(c.middleware...)
	f.server = planestest.StartConfig(t, planes.Config{Data: plane})
	f.epoch = c.register(id, f.server.Bootstrap())
	c.mu.Lock()
	c.brokers[id] = f
	c.mu.Unlock()
	c.do(&metadata.Command{Unfence: &metadata.BrokerRef{ID: id, Epoch: f.epoch}})
	return f
}

// register returns the broker's epoch.
func (c *cluster) register(id int32, addr string) int64 {
	incarnation := metadata.FormatID(metadata.NewID())
	return c.do(&metadata.Command{Register: &metadata.Broker{ID: id, ReplicaAddr: addr, Incarnation: incarnation, Directory: "same"}}).Version
}

func (f *fixture) closeLogs() {
	assert.NoError(f.t, f.replicas.Close())
	assert.NoError(f.t, f.dir.Close())
}

// stop ends the process without the controller's noticing.
func (f *fixture) stop() {
	require.NoError(f.t, f.server.Shutdown(f.t.Context()))
	f.closeLogs()
}

func (f *fixture) fence() {
	f.do(&metadata.Command{Fence: []metadata.BrokerRef{{ID: f.id, Epoch: f.epoch}}})
}

func (f *fixture) restart() *fixture {
	f.stop()
	f.fence()
	return f.start(f.id, f.path)
}

func (f *fixture) reconnect() {
	f.cutOff.Store(false)
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.replicas.Apply(f.image) // it fails only at a higher feature level
}

// do applies a command, and returns once every broker that is not cut off has acted on it.
func (c *cluster) do(command *metadata.Command) (result metadata.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.image, result = c.image.Apply(c.image.Version+1, command)
	for _, refusal := range append(result.Items, result.Refused) {
		assert.Zero(c.t, refusal)
	}
	for _, f := range c.brokers {
		if !f.cutOff.Load() && !f.unanswered.Load() {
			_ = f.replicas.Apply(c.image) // it fails only at a higher feature level
		}
	}
	return result
}

func (f *fixture) BrokerEpoch() int64 { return f.epoch }

var errUnreachable = errors.New("the controller is out of reach")

func (f *fixture) AlterISR(_ context.Context, changes []metadata.ISRChange) ([]metadata.ISRResult, error) {
	defer f.proposals.Add(1)
	if f.cutOff.Load() {
		return nil, errUnreachable
	}
	// Apply must not run here, as Close waits for this call while it holds Apply's lock.
	f.mu.Lock()
	defer f.mu.Unlock()
	var result metadata.Result
	proposal := &metadata.ISRProposal{Leader: metadata.BrokerRef{ID: f.id, Epoch: f.epoch}, Changes: changes}
	f.image, result = f.image.Apply(f.image.Version+1, &metadata.Command{AlterISR: proposal})
	if f.unanswered.Load() && result.ISRs[0].ErrorCode == 0 {
		return nil, errUnreachable
	}
	return result.ISRs, result.Refused.Err()
}

// Report is never called at the first feature level, at which these clusters stay.
func (*fixture) Report(context.Context, metadata.Reports) error { return errUnreachable }

func (f *fixture) AllocateProducerIDs(context.Context) (first int64, count int32, err error) {
	defer f.proposals.Add(1)
	if f.cutOff.Load() {
		return 0, 0, errUnreachable
	}
	return f.do(&metadata.Command{AllocateProducerIDs: &metadata.BrokerRef{ID: f.id, Epoch: f.epoch}}).FirstProducerID, 2, nil
}

func (c *cluster) current() *metadata.Image {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.image
}

func (c *cluster) create(name string, configs map[string]string, assignment ...[]int32) *metadata.Topic {
	c.do(&metadata.Command{CreateTopics: []metadata.NewTopic{{Name: name, ID: metadata.NewID(), Configs: configs, Assignment: assignment}}})
	return c.current().Topic(name)
}

func (c *cluster) configure(topic *metadata.Topic, name, value string) {
	c.do(&metadata.Command{AlterConfigs: []metadata.ConfigChange{{TopicID: topic.ID, Values: map[string]*string{name: &value}}}})
}

// awaitISR watches partition 0.
func (c *cluster) awaitISR(topic *metadata.Topic, want ...int32) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		assert.ElementsMatch(t, want, c.current().TopicByID(topic.ID).Partitions[0].ISR)
	}, patience, glance)
}

// newTopic creates a topic that only this broker holds.
func (f *fixture) newTopic(partitions int) *metadata.Topic {
	return f.create(fmt.Sprint("topic", f.current().Version), nil, slices.Repeat([][]int32{{f.id}}, partitions)...)
}

func (f *fixture) partition(of *metadata.Topic, index int32) *replica.Partition {
	p, err := f.replicas.TopicByID(of.ID).Partition(index)
	require.NoError(f.t, err)
	return p
}

func (f *fixture) log(of *metadata.Topic, index int32) *commitlog.Log {
	return f.partition(of, index).Log()
}

func (f *fixture) logPath(of *metadata.Topic) string {
	return f.dir.LogPath(datadir.NameLog(of.ID, of.Name, 0))
}

// fill appends one batch, whose records are a millisecond apart from timestamp on.
func (f *fixture) fill(t testing.TB, to *metadata.Topic, partition int32, timestamp int64, values ...string) {
	_, err := f.partition(to, partition).Append(batchtest.Plain(t, timestamp, values...), false)
	require.NoError(t, err)
}

func (f *fixture) eachVersion(t *testing.T, key kmsg.Key, lowest int16, test func(t *testing.T, version int16)) {
	apitest.EachVersion(t, f.server, key, lowest, test)
}

// since picks what to expect of a field that changed in version first.
func since[T any](version, first int16, before, after T) T {
	if version < first {
		return before
	}
	return after
}

func requireCode(t testing.TB, want *kerr.Error, got int16) {
	t.Helper()
	require.Equal(t, want, kerr.TypedErrorForCode(got))
}
