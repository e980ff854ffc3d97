package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/servers"
)

const (
	settleInterval = 100 * time.Millisecond
	longestSettle  = 5 * time.Second
	// warmShare is the part of a JVM's CPU time below which its compilers count as finished.
	warmShare = 0.03
)

// clusterKind is a broker, its number of nodes and the topics that it starts with.
type clusterKind struct {
	broker brokers.Kind
	nodes  int
	stock  stock
}

// clusters keeps brokers running from turn to turn and from row to row, because a JVM is slow to
// start and slower to warm.
type clusters struct {
	parent   string // of their files
	launcher *brokers.Launcher
	running  map[clusterKind]*brokers.Cluster
}

// server starts the contender's cluster, unless that is running.
func (p *clusters) server(ctx context.Context, c contender) (_ *server, err error) {
	if p.launcher == nil {
		if p.launcher, err = brokers.NewLauncher(p.parent); err != nil {
			return nil, err
		}
		p.running = map[clusterKind]*brokers.Cluster{}
	}
	cluster := p.running[c.cluster]
	if cluster == nil {
		if cluster, err = p.launcher.Start(ctx, c.cluster.broker, c.cluster.nodes); err != nil {
			return nil, err
		}
		p.running[c.cluster] = cluster
		if err := c.cluster.stock.create(ctx, cluster.Addr(), c.cluster.nodes); err != nil {
			return nil, err
		}
	}
	return &server{
		contender: c, addrs: servers.Addrs{Data: cluster.Addr()}, cluster: cluster,
		usage: cluster.Usage, endTurn: func() error { return nil },
	}, nil
}

// stop stops a cluster, if it is running.
func (p *clusters) stop(kind clusterKind) error {
	cluster := p.running[kind]
	if cluster == nil {
		return nil
	}
	delete(p.running, kind)
	return cluster.Stop()
}

// keepOnly stops the clusters that none of the contenders needs.
func (p *clusters) keepOnly(contenders []contender) (err error) {
	for kind := range p.running {
		if !slices.ContainsFunc(contenders, func(c contender) bool { return c.cluster == kind }) {
			err = errors.Join(err, p.stop(kind))
		}
	}
	return err
}

func (p *clusters) close() error {
	if p.launcher == nil {
		return nil
	}
	return errors.Join(p.keepOnly(nil), p.launcher.Close())
}

// settle waits until the brokers have finished deleting, compiling and collecting after their last
// turns, and reports whether they did.
func (p *clusters) settle(ctx context.Context) bool {
	if len(p.running) == 0 {
		return true
	}
	nodes := 0
	for kind := range p.running {
		nodes += kind.nodes
	}
	resting := settleInterval * time.Duration(max(nodes, 3)) / 20 // a twentieth of a core for each
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < longestSettle; {
		before := p.cpu()
		time.Sleep(settleInterval)
		if p.cpu()-before < resting {
			return true
		}
	}
	return false
}

func (p *clusters) cpu() (total time.Duration) {
	for _, cluster := range p.running {
		snapshot, _ := cluster.Usage() // a dead broker fails its own turn
		total += snapshot.CPU
	}
	return total
}

// warm repeats unmeasured turns until the compilers are quiet, or for longest. A broker in Go has
// none, so it gets one turn. The note says how a JVM fared.
func warm(ctx context.Context, s *server, measure measureFunc, turn, longest time.Duration) (note string, warmed bool, err error) {
	for start := time.Now(); ; {
		before, totalBefore, err := s.cluster.Compiling()
		if err != nil {
			return "", false, err
		}
		if _, err := measure(ctx, s, turn); err != nil {
			return "", false, err
		}
		after, total, err := s.cluster.Compiling()
		if err != nil || after == 0 {
			return "", true, err
		}
		// The sum falls when the JVM retires a compiler's thread.
		share := float64(max(after-before, 0)) / float64(max(total-totalBefore, 1))
		if share < warmShare || time.Since(start) >= longest {
			return fmt.Sprintf("%s was warmed for %.0f s, and in the last turn of that its compilers took %.0f%% of its CPU time",
				s.name, time.Since(start).Seconds(), 100*share), share < warmShare, nil
		}
	}
}
