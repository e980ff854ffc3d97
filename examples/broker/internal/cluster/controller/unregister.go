package controller

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

func (c *Controller) unregister(ctx context.Context, live *sessions, ref *metadata.BrokerRef) (none struct{}, err error) {
	// One that has just stopped counts as running until its session ends.
	c.awaitSession(ctx, func() bool { return !errors.Is(c.log.image().CheckGone(ref.ID), kerr.InvalidRequest) })
	command := &metadata.Command{Unregister: ref}
	if c.log.image().Level() < metadata.SecondLevel {
		if command, err = c.raiseWithout(live, *ref); err != nil {
			return none, err
		}
	}
	if _, err = c.commit(ctx, command); err == nil {
		c.logger.Info("unregistered a broker", "id", ref.ID, "level", c.log.image().Level())
	}
	return none, err
}

// raiseWithout unregisters a broker at the first feature level, which has no command for that. It can
// be done only in the step that leaves the level, so every other node must be ready for that, or gone too.
func (c *Controller) raiseWithout(live *sessions, ref metadata.BrokerRef) (*metadata.Command, error) {
	image := c.log.image()
	if err := image.CheckGone(ref.ID); err != nil {
		return nil, err
	}
	raise, behind := live.roll.call(c.recently(), image, c.voterIDs(), live.roll.giveUpOn(ref))
	if raise == nil {
		return nil, reject.With(kerr.UnsupportedVersion, "unregistering needs feature level %d, which also waits for "+
			"the nodes %v; upgrade and start those and ask again, or ask for any that is a gone broker too",
			metadata.SecondLevel, behind)
	}
	raise.Era = metadata.NewEra()
	return &metadata.Command{RaiseLevel: raise}, nil
}
