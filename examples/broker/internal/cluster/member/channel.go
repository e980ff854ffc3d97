package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const (
	// retryPause comes after every voter has been tried.
	retryPause = 25 * time.Millisecond

	// commitTimeout is how long one voter is given to commit a proposal.
	commitTimeout = 5 * time.Second
)

// A Channel carries one request at a time to whichever voter is the controller. Each kind of
// traffic has its own, so that none waits behind another.
type Channel struct {
	member  *Member
	clients []*rpc.Client // by index in Voters
	turn    chan struct{}
}

// NewChannel returns a channel that lasts until the member is closed. Call it before Start.
func (m *Member) NewChannel() *Channel {
	ch := &Channel{member: m, turn: make(chan struct{}, 1)}
	for _, v := range m.options.Voters {
		ch.clients = append(ch.clients, m.options.Network.Client(v.Addr))
	}
	m.clients = append(m.clients, ch.clients...)
	return ch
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
	m, voters := ch.member, ch.member.options.Voters
	strangers := map[int]bool{}
	for tries, at := 1, m.finder.guess(); ; tries, at = tries+1, (at+1)%len(voters) {
		attempt, done := m.finder.attempt(ctx, at, timeout)
		if voters[at].ID == m.options.NodeID {
			resp, err = api.Serve(attempt, m.options.Local, req)
		} else {
			resp, err = api.Call(attempt, ch.clients[at], req)
		}
		done()
		switch {
		case errors.Is(err, kerr.InconsistentClusterID):
			if strangers[at] = true; len(strangers) > len(voters)/2 { // so this node is the one out of place
				err = fmt.Errorf("the data directory is from another cluster than voter %d: %w", voters[at].ID, err)
				m.fail(err)
				return resp, err
			}
		case errors.Is(err, kerr.NotController), errors.Is(err, kerr.UnknownServerError):
		case err == nil || (reject.From(err) != nil && !errors.Is(err, kerr.ClusterAuthorizationFailed)):
			m.finder.found(at)
			return resp, err
		}
		if ctx.Err() != nil {
			return resp, timedOut(err)
		}
		if tries > 3*len(voters) && !errors.Is(err, kerr.NotController) {
			m.complaints.Do(func() { m.options.Logger.Warn("cannot reach a controller", "voter", voters[at].ID, "error", err) })
		}
		if tries%len(voters) == 0 {
			pause(ctx, retryPause)
		}
	}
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

// finder shares between channels which voter last answered as the controller.
type finder struct {
	mu       sync.Mutex
	last     int
	foundAt  time.Time
	attempts []*attempt
}

type attempt struct {
	voter  int
	cancel context.CancelFunc
}

func (f *finder) guess() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last
}

func (f *finder) attempt(ctx context.Context, voter int, timeout time.Duration) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	a := &attempt{voter, cancel}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attempts = append(f.attempts, a)
	return ctx, func() {
		cancel()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.attempts = slices.DeleteFunc(f.attempts, func(other *attempt) bool { return other == a })
	}
}

// found also ends the attempts that are waiting on another voter, which may be frozen.
func (f *finder) found(voter int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last, f.foundAt = voter, time.Now()
	for _, a := range f.attempts {
		if a.voter != voter {
			a.cancel()
		}
	}
}
