package node

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/survey"
	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/planes/settings"
)

const (
	balanceName         = "auto.balance.enable"
	balanceIntervalName = "auto.balance.interval.seconds"
	balanceCopiesName   = "auto.balance.concurrent.copies"
	balanceCostsName    = "auto.balance.costs"
	balanceDrainName    = "auto.balance.drain"

	// maxRateWindow is the longest that a round measures rates for.
	maxRateWindow = 30 * time.Second
)

func balanceSettings() []settings.Setting {
	return []settings.Setting{
		{Name: balanceName, Default: "false", Check: checkBoolean,
			Doc: "Whether the controller moves replicas by itself."},
		{Name: balanceIntervalName, Default: "300", Check: between(1, math.MaxInt32),
			Doc: "The pause between rounds. Each measures traffic for a tenth of this, up to 30 seconds."},
		{Name: balanceCopiesName, Default: "5", Check: between(1, 1000),
			Doc: "How many replicas balancing copies at once in the whole cluster."},
		{Name: balanceCostsName, Check: func(list string) error { return new(balancer.Defaults()).SetMultipliers(list) },
			Live: true,
			Doc:  "The multipliers of balancing's costs, as for `broker balance --cost`."},
		{Name: balanceDrainName, Check: func(list string) error { _, err := brokerIDs(list); return err },
			Live: true, Type: kmsg.ConfigTypeList,
			Doc: "The ids of brokers to keep empty. Include any that you drained by hand."},
	}
}

func brokerIDs(list string) (ids []int32, _ error) {
	for _, item := range listed(list, ",") {
		id, err := strconv.ParseUint(item, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("must be brokers' ids with commas between them, and has %.20q", item)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}

func (n *node) balancing(s *settings.Settings) controller.Balancing {
	if !enabled(s, balanceName) {
		return controller.Balancing{}
	}
	interval := time.Duration(number(s, balanceIntervalName)) * time.Second
	plan := func(ctx context.Context, image *metadata.Image, c *balancer.Cluster) (*balancer.Plan, error) {
		s, o := n.settings.Load(), balancer.Defaults()
		if err := o.SetMultipliers(s.Get(balanceCostsName)); err != nil {
			return nil, err
		}
		drained, _ := brokerIDs(s.Get(balanceDrainName))
		for i, b := range c.Brokers {
			c.Brokers[i].Drain = slices.Contains(drained, b.ID)
		}
		// Planning without sizes could undo what the last round did for them.
		if err := survey.Measure(ctx, c, func(id int32) kmsg.Requestor {
			b, _ := image.Broker(id)
			return oneOff{&n.peers.Load().replication, b.ReplicaAddr}
		}, min(interval/10, maxRateWindow)); err != nil {
			return nil, err
		}
		return balancer.Balance(ctx, c, o)
	}
	return controller.Balancing{
		Interval: interval, MaxCopies: int(number(s, balanceCopiesName)), CopyRate: n.byteRate(balanceRateName), Plan: plan,
	}
}

// oneOff dials for each request, as a round makes only a few of each broker.
type oneOff struct {
	link *link
	addr string
}

func (o oneOff) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	conn, err := o.link.Dial(ctx, o.addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Request(ctx, req)
}
