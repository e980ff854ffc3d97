// Package balancecmd is the command "broker balance". See docs/running/balancing.md.
package balancecmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/mover"
	"github.com/sluice/sluice/examples/broker/internal/balance/planfile"
	"github.com/sluice/sluice/examples/broker/internal/balance/survey"
)

type command struct {
	Connection connection    `embed:"" group:"A live cluster"`
	Sample     time.Duration `group:"A live cluster" default:"2s" help:"How long to measure read and write rates for, or 0 not to."`

	Assignment string `group:"Offline" placeholder:"FILE" help:"Plan from this reassignment JSON, or from standard input for -."`
	Brokers    string `group:"Offline" placeholder:"ID[:RACK],..." help:"Every broker, empty ones too."`

	Drain            []int32       `group:"Planning" placeholder:"ID" help:"Move every replica off these brokers."`
	AllowRackSharing bool          `group:"Planning" help:"Let --drain leave a partition on fewer racks."`
	Cost             []string      `group:"Planning" placeholder:"NAME=N" help:"Set a cost's multiplier; 0 turns it off. The defaults: ${costs}."`
	Slop             float64       `group:"Planning" default:"${slop}" help:"How far a broker's bytes and rates may be from the mean, as a share of it."`
	MaxMoves         int           `group:"Planning" default:"${moves}" help:"The most replicas to copy. With 0 only leaders change."`
	MaxSteps         int           `group:"Planning" default:"${steps}" help:"The most changes to try."`
	StepsPerReplica  int           `group:"Planning" default:"${each}" help:"The most to try for each replica and broker."`
	MaxTime          time.Duration `group:"Planning" default:"${time}" help:"The longest to search for."`
	Seed             uint64        `group:"Planning" default:"1" help:"The same cluster and seed give the same plan."`

	Execute       bool          `group:"Executing" help:"Carry out the plan. Without this nothing changes."`
	Throttle      rate          `group:"Executing" default:"50MiB" help:"Bytes a second that each broker may copy in each direction, or 0 for no limit."`
	MaxConcurrent int           `group:"Executing" default:"5" help:"Partitions that a broker may be receiving at once, and sending."`
	StallTimeout  time.Duration `group:"Executing" default:"5m" help:"Cancel the moves if none advances for this long."`
}

// Main runs the command with the arguments that follow its name, and exits if it fails.
func Main(args []string) {
	var c command
	parser := newParser(&c)
	_, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not end the process with its throttles set
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if !c.Execute { // there is nothing to undo
		restoreSignals()
		ctx = context.Background()
	}
	context.AfterFunc(ctx, restoreSignals) // so that a second signal ends the process at once
	parser.FatalIfErrorf(c.run(ctx, os.Stdout, os.Stderr))
}

func newParser(c *command) *kong.Kong {
	o, costs := balancer.Defaults(), []string{}
	for _, t := range o.Terms {
		costs = append(costs, fmt.Sprintf("%s=%g", t.Name, t.Multiplier))
	}
	return kong.Must(c, kong.Name("broker balance"),
		kong.Description("Plan an even spread of replicas and leaders for any Kafka cluster. The plan goes to standard output, and its effect to standard error."),
		kong.Vars{
			"costs": strings.Join(costs, ", "), "slop": fmt.Sprint(o.Slop), "moves": strconv.Itoa(o.MaxMoves),
			"steps": strconv.Itoa(o.MaxSteps), "each": strconv.Itoa(o.StepsPerReplica), "time": o.MaxTime.String(),
		})
}

// Validate is called by kong.
func (c *command) Validate() error {
	switch live, slopInRange := c.Connection.BootstrapServer != "", c.Slop >= 0 && c.Slop <= 10; {
	case live == (c.Assignment != ""):
		return errors.New("give either --bootstrap-server, or --assignment and --brokers")
	case live == (c.Brokers != ""):
		return errors.New("--assignment and --brokers go together")
	case c.Execute && !live:
		return errors.New("--execute needs --bootstrap-server")
	case !slopInRange:
		return errors.New("--slop must be from 0 to 10")
	case c.MaxMoves < 0:
		return errors.New("--max-moves must not be negative")
	case c.Sample < 0 || c.Sample > time.Hour:
		return errors.New("--sample must be from 0 to 1h")
	case min(c.MaxSteps, c.StepsPerReplica, c.MaxConcurrent) < 1 || min(c.MaxTime, c.StallTimeout) <= 0:
		return errors.New("--max-steps, --steps-per-replica, --max-time, --max-concurrent and --stall-timeout must be positive")
	}
	return nil
}

func (c *command) options() (balancer.Options, error) {
	o := balancer.Defaults()
	o.Seed, o.Slop, o.AllowRackSharing = c.Seed, c.Slop, c.AllowRackSharing
	o.MaxMoves, o.MaxSteps, o.StepsPerReplica, o.MaxTime = c.MaxMoves, c.MaxSteps, c.StepsPerReplica, c.MaxTime
	if err := o.SetMultipliers(strings.Join(c.Cost, ",")); err != nil {
		return o, fmt.Errorf("--cost %w", err)
	}
	return o, nil
}

func (c *command) run(ctx context.Context, stdout, stderr io.Writer) error {
	o, err := c.options()
	if err != nil {
		return err
	}
	var (
		client  *kgo.Client
		cluster *balancer.Cluster
	)
	if c.Assignment != "" {
		cluster, err = readOffline(c.Assignment, c.Brokers)
	} else if client, err = c.Connection.open(ctx); err == nil {
		defer client.Close()
		cluster, err = survey.Cluster(ctx, client)
	}
	if err != nil {
		return err
	}
	for _, id := range c.Drain {
		i := slices.IndexFunc(cluster.Brokers, func(b balancer.Broker) bool { return b.ID == id })
		if i < 0 {
			return fmt.Errorf("--drain: the cluster has no broker %d", id)
		}
		cluster.Brokers[i].Drain = true
	}
	brokers := func(id int32) kmsg.Requestor { return client.Broker(int(id)) }
	if client != nil && len(c.Drain) > 0 {
		if err := survey.CheckNoneHidden(ctx, client, cluster, brokers); err != nil {
			return fmt.Errorf("--drain: %w", err)
		}
	}
	if client != nil {
		if err := survey.Measure(ctx, cluster, brokers, c.Sample); ctx.Err() != nil {
			return mover.ErrInterrupted
		} else if err != nil {
			fmt.Fprintf(stderr, "Planning without sizes and rates: %v\n\n", err)
		}
	}

	plan, err := balancer.Balance(ctx, cluster, o)
	if errors.Is(err, balancer.ErrRackSharing) {
		return fmt.Errorf("%w; --allow-rack-sharing accepts that", err)
	} else if err != nil {
		return err
	}
	if err := planfile.Write(stdout, plan.Changes); err != nil {
		return err
	}
	report(stderr, cluster, plan)
	if c.Execute {
		return c.execute(ctx, stderr, client, cluster, plan)
	}
	if client != nil && len(plan.Changes) > 0 {
		fmt.Fprintln(stderr, "Nothing has changed. Add --execute to carry this out.")
	}
	return nil
}

func (c *command) execute(ctx context.Context, stderr io.Writer, client *kgo.Client, cluster *balancer.Cluster, plan *balancer.Plan) error {
	var (
		began   = time.Now()
		shown   mover.Progress
		shownAt time.Time
	)
	defer context.AfterFunc(ctx, func() { fmt.Fprintln(stderr, "Cancelling the moves under way and clearing the throttles.") })()
	err := mover.Run(ctx, client, cluster, plan.Changes, mover.Options{
		PerBroker: c.MaxConcurrent, Throttle: int64(c.Throttle), StallTimeout: c.StallTimeout,
		Report: func(p mover.Progress) {
			if quiet := time.Since(shownAt); p.Done == len(plan.Changes) || p != shown && quiet >= time.Second || quiet >= 30*time.Second {
				fmt.Fprintf(stderr, "%6v  %d of %d partitions done, %d moving, %s of %s copied\n",
					time.Since(began).Round(time.Second), p.Done, len(plan.Changes), p.Moving, size(p.Bytes), size(plan.Bytes))
				shown, shownAt = p, time.Now()
			}
		},
	})
	if err == nil {
		fmt.Fprintln(stderr, "Done.")
	}
	return err
}
