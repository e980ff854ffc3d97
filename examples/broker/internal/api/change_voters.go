package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

const (
	// changeWait is for a change whose request has no timeout. It is less than Kafka's clients wait for a reply.
	changeWait = 25 * time.Second

	votePollInterval = 50 * time.Millisecond
)

var errNoVoter = reject.With(kerr.InvalidRequest, "the request needs a voter's id and directory id")

// addVoter answers once the node has caught up and has its vote (KIP-853). Unlike Kafka's, it also
// moves a voter that no longer answers where it was.
func addVoter(ctx context.Context, c *call, req *kmsg.AddRaftVoterRequest, resp *kmsg.AddRaftVoterResponse) error {
	ctx, cancel := topicapi.WithTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	v, err := c.voterIn(req)
	if err == nil {
		err = c.seat(ctx, v)
	}
	resp.ErrorCode, resp.ErrorMessage = explain(err)
	return nil
}

func (c *call) voterIn(req *kmsg.AddRaftVoterRequest) (v quorum.Voter, _ error) {
	if err := c.checkClusterID(req.ClusterID); err != nil {
		return v, err
	}
	if req.VoterID < 0 || req.VoterDirectoryID == [16]byte{} {
		return v, errNoVoter
	}
	for _, l := range req.Listeners {
		at := metadata.Endpoint{Host: l.Host, Port: int32(l.Port)}
		v = quorum.Voter{ID: req.VoterID, Addr: at.String(), Directory: metadata.FormatID(req.VoterDirectoryID)}
		if strings.EqualFold(l.Name, c.ControlListener) && quorum.CheckVoter(v) == nil {
			return v, nil
		}
	}
	return v, reject.With(kerr.InvalidRequest, "the request needs a host and port for the listener %s", c.ControlListener)
}

func (c *call) checkClusterID(given *string) error {
	if own := c.Member.Image().ClusterID; given != nil && *given != own {
		return reject.With(kerr.InconsistentClusterID, "this is cluster %s, not %.64q", own, *given)
	}
	return nil
}

// seatOf asks the controller, and returns nil if the node has no seat.
func (c *call) seatOf(ctx context.Context, id int32) (*quorum.Progress, error) {
	state, err := c.quorumState(ctx)
	if i := slices.IndexFunc(state.Seats, func(p quorum.Progress) bool { return p.ID == id }); i >= 0 {
		return &state.Seats[i], nil
	}
	return nil, err
}

func (c *call) seat(ctx context.Context, v quorum.Voter) error {
	if err := c.freshImage(ctx).AllowsVoterChanges(); err != nil {
		return err
	}
	votes := func(p *quorum.Progress) bool {
		return p != nil && !p.Learner && p.Addr == v.Addr && p.Directory == v.Directory
	}
	found, err := c.seatOf(ctx, v.ID)
	if votes(found) {
		return reject.With(kerr.DuplicateVoter, "node %d is already a voter", v.ID)
	}
	if err == nil {
		c.yield(func() { err = c.Member.AddVoter(ctx, v) })
	}
	for err == nil && ctx.Err() == nil {
		if found, _ = c.seatOf(ctx, v.ID); votes(found) {
			return nil
		}
		c.yield(func() { time.Sleep(votePollInterval) })
	}
	if err != nil {
		return err
	}
	return reject.With(kerr.RequestTimedOut,
		"node %d has not caught up yet; it becomes a voter when it has, unless you remove it", v.ID)
}

// removeVoter also takes the seat of a node that is still catching up.
func removeVoter(
	ctx context.Context, c *call, req *kmsg.RemoveRaftVoterRequest, resp *kmsg.RemoveRaftVoterResponse,
) error {
	ctx, cancel := context.WithTimeout(ctx, changeWait)
	defer cancel()
	resp.ErrorCode, resp.ErrorMessage = explain(c.unseat(ctx, req))
	return nil
}

func (c *call) unseat(ctx context.Context, req *kmsg.RemoveRaftVoterRequest) error {
	if err := c.checkClusterID(req.ClusterID); err != nil {
		return err
	}
	if err := c.freshImage(ctx).AllowsVoterChanges(); err != nil {
		return err
	}
	found, err := c.seatOf(ctx, req.VoterID)
	directory := metadata.FormatID(req.VoterDirectoryID)
	switch {
	case err != nil:
		return err
	case found != nil && (found.Directory == directory || found.Directory == ""):
		c.yield(func() { err = c.Member.RemoveVoter(ctx, req.VoterID) })
		return err
	case req.VoterID < 0 || req.VoterDirectoryID == [16]byte{}:
		return errNoVoter
	case found != nil:
		return reject.With(kerr.VoterNotFound, "voter %d has the directory %s, not %s", found.ID, found.Directory, directory)
	}
	return reject.With(kerr.VoterNotFound, "node %d is not a voter", req.VoterID)
}

// unregisterBroker gives up on a broker that is down. Unlike Kafka's, it refuses one that is running.
func unregisterBroker(
	ctx context.Context, c *call, req *kmsg.UnregisterBrokerRequest, resp *kmsg.UnregisterBrokerResponse,
) error {
	ctx, cancel := context.WithTimeout(ctx, changeWait)
	defer cancel()
	image, err := c.sync(ctx)
	if err == nil {
		if b, known := image.Broker(req.BrokerID); known && !b.Unregistered {
			c.yield(func() { err = c.Member.Unregister(ctx, b.Ref()) })
		} else {
			err = image.CheckGone(req.BrokerID)
		}
	}
	resp.ErrorCode, resp.ErrorMessage = explain(err)
	return nil
}
