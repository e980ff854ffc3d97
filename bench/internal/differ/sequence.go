package differ

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

// move makes a request of one API, or the few that belong together.
type move struct {
	key    kmsg.Key
	times  int // in a sequence
	effect effect
	play   func(*sequence)
}

// effect is what a request may change.
type effect bool

const (
	reads  effect = false
	writes effect = true
)

func moves() []move {
	return slices.Concat(topicMoves, configMoves, recordMoves, groupMoves, offsetMoves, transactionMoves, accountMoves, clusterMoves)
}

// sequence is one story, told to both servers.
type sequence struct {
	*run
	*rand.Rand
	ctx    context.Context
	number int
	prefix string
	report *Report
	links  pair[*link]
	ids    ids
	turns  map[kmsg.Key]int
	effect map[kmsg.Key]effect
	step   int
	calm   bool // no edge values for now

	topics     map[string]*topic
	barriers   int
	session    fetchSession
	classic    []*classicGroup
	consumers  *consumerGroup
	idempotent *producer
	producers  []*producer // the transactional ones
}

// stop ends a sequence from any depth, as a panic. Its error is nil if the servers' states have parted.
type stop struct{ err error }

func (s *sequence) must(err error) {
	if err != nil {
		panic(stop{err})
	}
}

func attempt(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case stop:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	f()
	return nil
}

func (r *run) play(ctx context.Context, number int, report *Report) error {
	s := &sequence{
		run: r, Rand: rand.New(rand.NewPCG(r.opts.Seed, uint64(number))), ctx: ctx, number: number, report: report,
		prefix: fmt.Sprintf("%s-%06d-", r.prefix, number),
		links:  pair[*link]{{server: r.servers[0]}, {server: r.servers[1]}},
		ids:    newIDs(pair[[]int32]{r.servers[0].nodes, r.servers[1].nodes}),
		turns:  map[kmsg.Key]int{}, effect: map[kmsg.Key]effect{}, topics: map[string]*topic{}, idempotent: newProducer(""),
	}
	err := attempt(s.tell)
	s.ctx = context.WithoutCancel(ctx)
	for _, l := range s.links {
		l.close() // it may be in the middle of a request
		err = errors.Join(err, attempt(func() { s.cleanUp(l) }))
		l.close()
	}
	if err != nil {
		return fmt.Errorf("--seed %d --sequence %d, request %d: %w", r.opts.Seed, number, s.step, err)
	}
	return nil
}

func (s *sequence) tell() {
	var deck []move
	for _, m := range moves() {
		s.turns[m.key] = s.number*m.times + int(s.opts.Seed%1000) // where the sequence before leaves off
		if s.effect[m.key] = m.effect; s.offers(m.key) {
			deck = append(deck, slices.Repeat([]move{m}, m.times)...)
		}
	}
	s.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	s.setUp()
	for _, m := range deck {
		s.calm = s.chance(20)
		m.play(s)
	}
}

func (s *sequence) offers(key kmsg.Key) bool {
	_, ok := s.shared[key]
	return ok
}

// version takes the shared versions of an API in turn.
func (s *sequence) version(key kmsg.Key) int16 {
	shared := s.shared[key]
	s.turns[key]++
	return shared.Min + int16(s.turns[key]%int(shared.Max-shared.Min+1))
}

// send gives req to both servers, and compares their replies. It returns Kafka's, or an empty one if Kafka
// hung up, and whether that was free of errors.
func send[R kmsg.Response](s *sequence, req target.Request[R]) (R, bool) {
	resp := s.judge(req, s.start(s.links, req).wait(s))
	s.report.count(req, resp)
	if resp == nil {
		return req.ResponseKind().(R), false
	}
	return resp.(R), succeeded(resp)
}

// flight is a request that both servers are answering.
type flight struct {
	replies pair[kmsg.Response]
	errs    pair[error]
	done    pair[chan struct{}]
}

func (s *sequence) start(links pair[*link], req kmsg.Request) *flight {
	f, ctx := new(flight), s.ctx
	for side, req := range []kmsg.Request{req, s.ids.translate(req)} {
		f.done[side] = make(chan struct{})
		go func() {
			defer close(f.done[side])
			f.replies[side], f.errs[side] = links[side].ask(ctx, req)
		}()
	}
	return f
}

func (f *flight) wait(s *sequence) pair[kmsg.Response] {
	<-f.done[0]
	<-f.done[1]
	s.must(errors.Join(f.errs[:]...))
	return f.replies
}

// judge reports the differences, and ends the sequence if only one server made a change.
func (s *sequence) judge(req kmsg.Request, replies pair[kmsg.Response]) kmsg.Response {
	s.step++
	req = onTheWire(req)
	for _, resp := range replies {
		s.narrow(req, resp)
	}
	if s.opts.Sequence > 0 && s.opts.Trace != nil {
		fmt.Fprintf(s.opts.Trace, "%d %s\n  Kafka:  %s\n  server: %s\n", s.step, describe(req),
			show(reflect.ValueOf(replies[0])), show(reflect.ValueOf(replies[1])))
	}
	c := comparison{req: req, ids: s.ids, began: s.began}
	c.replies(replies)
	parted := succeeded(replies[0]) != succeeded(replies[1])
	for _, m := range c.found {
		m.several = s.several
		s.report.add(s.number, s.step, m)
		parted = parted || m.field == connection || m.field == "MemberEpoch" || m.isCode() && (m.is(0, nil) || m.is(1, nil))
	}
	if parted && s.effect[kmsg.Key(req.Key())] == writes {
		s.report.count(req, replies[0])
		panic(stop{})
	}
	return replies[0]
}

// onBoth runs f for each server at once.
func (s *sequence) onBoth(f func(side int, l *link) error) {
	var (
		both sync.WaitGroup
		errs pair[error]
	)
	for side, l := range s.links {
		both.Go(func() { errs[side] = f(side, l) })
	}
	both.Wait()
	s.must(errors.Join(errs[:]...))
}
