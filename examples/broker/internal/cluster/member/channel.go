package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const (
	// retryPause comes after every voter has been tried.
	retryPause = 25 * time.Millisecond

	// quietRounds of trying every voter pass before a failure is logged.
	quietRounds = 3

	complaintInterval = 5 * time.Second

	// commitTimeout is how long one voter is given to commit a proposal.
	commitTimeout = 5 * time.Second
)

// A Channel carries one request at a time to whichever voter is the controller. Each kind of
// traffic has its own, so that none waits behind another.
type Channel struct {
	member  *Member
	clients map[quorum.Voter]*rpc.Client // belongs to whoever has the turn
	turn    chan struct{}
}

// NewChannel returns a channel that lasts until the member is closed. Call it before Start.
func (m *Member) NewChannel() *Channel {
	ch := &Channel{member: m, clients: map[quorum.Voter]*rpc.Client{}, turn: make(chan struct{}, 1)}
	m.channels = append(m.channels, ch)
	return ch
}

func (ch *Channel) client(v quorum.Voter) *rpc.Client {
	if ch.clients[v] == nil {
		ch.clients[v] = ch.member.options.Network.ClientOf(v)
	}
	return ch.clients[v]
}

// keepOnly closes the connections to every other node.
func (ch *Channel) keepOnly(voters []quorum.Voter) {
	for v, client := range ch.clients {
		if !slices.Contains(voters, v) {
			client.Close()
			delete(ch.clients, v)
		}
	}
}

// Sync returns an image with every change that any node had acknowledged when it was called.
func (ch *Channel) Sync(ctx context.Context) (*metadata.Image, error) {
	version, err := call(ctx, ch, controller.Latest, ch.member.options.SessionTimeout/2, &struct{}{})
	if err != nil {
		return nil, err
	}
	return ch.member.awaitVersion(ctx, version)
}

// Propose returns once the command is committed and this node has acted on it. After
// REQUEST_TIMED_OUT the command may still take effect.
func (ch *Channel) Propose(ctx context.Context, command *metadata.Command) (metadata.Result, error) {
	if _, err := controller.EntryFor(command); err != nil { // a voter would close the connection on a huge one
		return metadata.Result{}, err
	}
	result, err := call(ctx, ch, controller.Propose, commitTimeout, command)
	if err == nil {
		_, err = ch.member.awaitVersion(ctx, result.Version)
	}
	return result, err
}

// call tries the voters in turn, each for at most timeout, until the controller answers or ctx ends.
func call[Req, Resp any](ctx context.Context, ch *Channel, api controller.API[Req, Resp], timeout time.Duration, req *Req) (resp Resp, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ch.member.ctx, cancel)()
	select {
	case ch.turn <- struct{}{}:
		defer func() { <-ch.turn }()
	case <-ctx.Done():
		return resp, timedOut(context.Cause(ctx))
	}
	m, strangers := ch.member, map[quorum.Voter]bool{}
	for round := 0; ; round++ {
		candidates := m.finder.candidates()
		ch.keepOnly(candidates)
		for _, v := range candidates {
			attempt, done := m.finder.attempt(ctx, v, timeout)
			if v.ID == m.options.NodeID {
				resp, err = api.Serve(attempt, m.options.Local, req)
			} else {
				resp, err = api.Call(attempt, ch.client(v), req)
			}
			done()
			if isFromController(err) {
				m.finder.found(v)
				return resp, err
			}
			if ctx.Err() != nil {
				return resp, timedOut(err)
			}
			if fatal := m.missed(v, err, strangers, round >= quietRounds); fatal != nil {
				return resp, fatal
			}
		}
		if pause(ctx, retryPause); ctx.Err() != nil {
			return resp, timedOut(err)
		}
	}
}

func isFromController(err error) bool {
	refusal := reject.From(err)
	others := []*kerr.Error{
		kerr.NotController, kerr.UnknownServerError, kerr.InconsistentClusterID, kerr.InvalidVoterKey,
		kerr.ClusterAuthorizationFailed,
	}
	return err == nil || refusal != nil && !slices.Contains(others, refusal.Code)
}

// missed takes what it can from a voter that was not the controller. It ends the member if most
// are of another cluster, since this node is then the one out of place.
func (m *Member) missed(v quorum.Voter, err error, strangers map[quorum.Voter]bool, isLate bool) error {
	if referral, ok := errors.AsType[*rpc.Referral](err); ok {
		m.finder.refer(referral.Try)
	}
	voters := m.Voters()
	// The first release ignored the seeds, so those of a voter that is alone may be of any cluster.
	goesBySeeds := voters == nil && (m.options.Local == nil || !m.options.Local.IsAlone())
	if errors.Is(err, kerr.InconsistentClusterID) && (goesBySeeds || slices.Contains(voters, v)) {
		if strangers[v] = true; len(strangers) > cmp.Or(len(voters), len(m.options.Seeds))/2 {
			err = fmt.Errorf("the data directory is from another cluster than the voter at %s: %w", v.Addr, err)
			m.fail(err)
			return err
		}
	}
	logger := m.options.Logger
	switch {
	case isLate && goesBySeeds:
		m.complaints.Do(func() {
			logger.Warn("waiting for a controller; a new cluster is founded only by nodes that are in their own --voters",
				"tried", strings.Join(m.options.Seeds, ","), "error", err)
		})
	case isLate && !errors.Is(err, kerr.NotController):
		m.complaints.Do(func() { logger.Warn("cannot reach a controller", "voter", v.ID, "address", v.Addr, "error", err) })
	}
	return nil
}

func timedOut(last error) error {
	return reject.With(kerr.RequestTimedOut, "no controller answered in time, and a majority of the voters may be down: %v", last)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
