// Package differ sends the same generated requests to Apache Kafka and to another server, and compares
// every field of the replies.
//
// A run is made of sequences. Each has its own topics, groups and producers, and follows from the seed,
// its number and Kafka's replies, so it can be replayed alone. Requests are written with Kafka's ids, and
// translated for the other server.
package differ

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

const (
	maxRequests = 10_000_000
	atOnce      = 8 // sequences; fixed, so that a seed always means the same ones
)

// Options say what to generate. Embed it in a kong command with `embed:""`.
type Options struct {
	Seed     uint64 `default:"1" help:"Decides the requests."`
	Requests int    `default:"10000" help:"Send at least so many, up to 10,000,000. About 2,000 reach every version."`
	Sequence int    `placeholder:"N" help:"Replay only this sequence of the seed, and print its requests and replies."`

	Timeout time.Duration `kong:"-"` // for each reply, and each wait for a server to settle
	Trace   io.Writer     `kong:"-"` // where a replay is printed
}

// run is what the sequences share.
type run struct {
	opts    Options
	servers pair[*server]
	shared  target.Versions
	prefix  string
	began   time.Time
	several bool // whether the servers are clusters
}

// pair holds Kafka's, and then that of the server under test.
type pair[T any] [2]T

// Run compares subject with reference, which is Kafka. Every sequence removes what it made, even if ctx ends. The error says
// what kept the run from finishing; [Report.Err] judges what it found.
func Run(ctx context.Context, reference, subject target.Target, opts Options, progress func(sent int)) (*Report, error) {
	switch {
	case opts.Requests < 1 || opts.Requests > maxRequests:
		return nil, fmt.Errorf("--requests must be from 1 to %d, not %d", maxRequests, opts.Requests)
	case opts.Sequence < 0:
		return nil, fmt.Errorf("--sequence must be 1 or more, not %d", opts.Sequence)
	case opts.Timeout < time.Second || opts.Timeout > time.Hour:
		return nil, fmt.Errorf("--timeout must be from 1s to 1h, not %v", opts.Timeout)
	case reference.Addr == subject.Addr:
		return nil, errors.New("--against must name another server than --bootstrap-server")
	}
	r := &run{opts: opts, prefix: "sluice-conform-" + strings.ToLower(rand.Text()[:8]), began: time.Now()}
	if err := r.meet(ctx, pair[target.Target]{reference, subject}); err != nil {
		return nil, err
	}
	report := newReport(opts.Seed)
	if opts.Sequence > 0 {
		return report, r.play(ctx, opts.Sequence, report)
	}
	for first := 1; report.Requests < opts.Requests; first += atOnce {
		var wave sync.WaitGroup
		errs := make([]error, atOnce)
		for i := range errs {
			wave.Go(func() { errs[i] = r.play(ctx, first+i, report) })
		}
		wave.Wait()
		if ctx.Err() != nil {
			return report, context.Cause(ctx)
		}
		if err := errors.Join(errs...); err != nil {
			return report, err
		}
		progress(report.Requests)
	}
	report.noteUnsent(r.shared)
	return report, nil
}

// meet learns what the two servers are, and which versions they share.
func (r *run) meet(ctx context.Context, targets pair[target.Target]) (err error) {
	for i, t := range targets {
		if r.servers[i], err = survey(ctx, t, r.prefix, r.opts.Timeout); err != nil {
			return fmt.Errorf("%s: %w", t.Addr, err)
		}
	}
	if r.several = r.servers[0].several; r.several != r.servers[1].several {
		return errors.New("one server is a single broker and the other is a cluster: compare like with like")
	}
	r.shared = target.Versions{}
	for key, a := range r.servers[0].versions {
		b, both := r.servers[1].versions[key]
		if !both || key.Request() == nil {
			continue
		}
		common := target.Range{Min: max(a.Min, b.Min), Max: min(a.Max, b.Max, key.Request().MaxVersion())}
		if common.Min <= common.Max {
			r.shared[key] = common
		}
	}
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.CreateTopics, kmsg.DeleteTopics} {
		if _, ok := r.shared[key]; !ok {
			return fmt.Errorf("the servers share no version of %s", key.Name())
		}
	}
	return nil
}
