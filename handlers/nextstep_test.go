package handlers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
	"github.com/sluice/sluice/requestchannel"
)

// scarce is a budget that is short of some things, and notes what it refuses.
type scarce struct {
	lacks, refused []waiting.For
	reservations   int
}

func (s *scarce) ask(what waiting.For) bool {
	lacking := slices.Contains(s.lacks, what)
	if lacking {
		s.refused = append(s.refused, what)
	}
	return !lacking
}

func (s *scarce) MayRun(claim requestchannel.Claim) bool {
	return claim == requestchannel.Modest || s.ask(waiting.RunMemory)
}
func (s *scarce) BeginDecode(int) bool { return s.ask(waiting.DecodeMemory) }

func (s *scarce) Reserve(int) bool {
	s.reservations++
	return s.ask(waiting.ReplyMemory)
}

func describe(s step) string {
	switch {
	case s.action == resumeCall:
		return fmt.Sprint("resume ", s.call)
	case s.action == startRequest:
		return "start"
	case s.until == clock.Never:
		return fmt.Sprint("wait for ", s.wait.For)
	default:
		return fmt.Sprint("wait for ", s.wait.For, " until ", s.until)
	}
}

func TestNextStep(t *testing.T) {
	const now = 10
	var (
		due        = pendingCall{}
		dueModest  = pendingCall{demand: demand{claim: requestchannel.Modest}}
		duePaid    = pendingCall{demand: demand{paid: true}}
		dueAt20    = pendingCall{dueAt: 20}
		reserving  = pendingCall{expiresAt: 30, demand: demand{replyBytes: 50 << 20}}
		expired    = pendingCall{expiresAt: 5, demand: reserving.demand}
		plain      = nextRequest{arrived: true, needsWorker: true}
		overlaps   = nextRequest{arrived: true, overlaps: true}
		throttled  = nextRequest{arrived: true, notBefore: 15}
		hugeBody   = nextRequest{arrived: true, demand: demand{decodeBytes: 9 << 20}}
		calls      = func(calls ...pendingCall) []pendingCall { return calls }
		everything = []waiting.For{waiting.RunMemory, waiting.ReplyMemory, waiting.DecodeMemory}
	)
	for _, tc := range []struct {
		name  string
		given situation
		lacks []waiting.For
		want  string
	}{
		{"idle", situation{}, nil, "wait for request"},
		{"a request", situation{request: plain}, nil, "start"},
		{"a due call goes first", situation{calls: calls(dueAt20, due), request: overlaps}, nil, "resume 1"},
		{"a request overlaps", situation{calls: calls(dueAt20), request: overlaps}, nil, "start"},
		{"or does not", situation{calls: calls(dueAt20), request: plain}, nil, "wait for call until 20"},
		{"the client has closed", situation{calls: calls(dueAt20), giveUpAt: 12}, nil, "wait for call until 12"},
		{"throttled", situation{request: throttled}, nil, "wait for quota until 15"},
		{"unread replies stop requests", situation{request: plain, backlogged: true}, nil, "wait for socket"},
		{"but not calls", situation{calls: calls(due), backlogged: true}, nil, "resume 0"},
		{"unless they reserve", situation{calls: calls(reserving), backlogged: true}, nil, "wait for socket until 30"},
		{"no memory to run", situation{calls: calls(due)}, everything, "wait for run_memory"},
		{"a later call passes that one", situation{calls: calls(due, dueModest)}, everything, "resume 1"},
		{"a result that exists never waits", situation{calls: calls(duePaid)}, everything, "resume 0"},
		{"no memory to reserve", situation{calls: calls(reserving)}, everything, "wait for reply_memory until 30"},
		{"by the call's deadline", situation{calls: calls(expired)}, everything, "resume 0"},
		{"only the oldest reserves", situation{calls: calls(dueAt20, reserving)}, nil, "wait for call until 20"},
		{"no memory to decode", situation{request: hugeBody}, everything[2:], "wait for decode_memory"},
		{"the run is over", situation{request: plain, runIsOver: true}, nil, "wait for worker"},
		{"a processor leaves a request", situation{request: plain, onProcessor: true}, nil, "wait for worker"},
		{"and every call", situation{calls: calls(due), onProcessor: true}, nil, "wait for worker until 10"},
	} {
		tc.given.now, tc.given.takesRequests = now, true
		assert.Equal(t, tc.want, describe(tc.given.next(&scarce{lacks: tc.lacks})), tc.name)
	}
}

func randomSituation(random *rand.Rand) (situation, *scarce) {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	moment := func() clock.Instant { return []clock.Instant{0, 10, 20, 30, clock.Never}[random.IntN(5)] }
	anyDemand := func() demand {
		return demand{paid: oneIn(6), claim: requestchannel.Claim(random.IntN(3)), replyBytes: random.IntN(2)}
	}
	s := situation{now: 10, takesRequests: !oneIn(4), backlogged: oneIn(4), runIsOver: oneIn(6), onProcessor: oneIn(6)}
	for range random.IntN(4) {
		s.calls = append(s.calls, pendingCall{dueAt: moment(), demand: anyDemand()})
	}
	s.request = nextRequest{!oneIn(4), oneIn(2), oneIn(2), clock.Instant(random.IntN(14)), anyDemand()}
	s.request.decodeBytes = random.IntN(2)
	memory := new(scarce)
	for _, what := range []waiting.For{waiting.RunMemory, waiting.ReplyMemory, waiting.DecodeMemory} {
		if oneIn(2) {
			memory.lacks = append(memory.lacks, what)
		}
	}
	return s, memory
}

func TestEveryWaitHasSomeoneToEndIt(t *testing.T) {
	for seed := range uint64(20_000) {
		s, memory := randomSituation(rand.New(rand.NewPCG(seed, 0)))
		next := s.next(memory)
		check := func(holds bool, promise string) {
			if !holds {
				require.FailNow(t, promise, "seed %d: %s in %+v", seed, describe(next), s)
			}
		}
		check(memory.reservations <= 1, "a connection asks for one reservation")
		switch next.action {
		case resumeCall:
			check(s.calls[next.call].dueAt <= s.now && !s.onProcessor && !s.runIsOver, "a call may resume")
			continue
		case startRequest:
			check(s.takesRequests && s.request.arrived && !s.backlogged && s.request.notBefore <= s.now, "it may start")
			check(len(s.calls) == 0 || s.request.overlaps, "only an overlapping request passes a pending call")
			continue
		}
		requeued := next.until <= s.now || (next.wait.TakesRequests && s.request.arrived)
		check(requeued == (next.wait.For == waiting.Worker), "it is queued again just when it needs only a worker")
		if requeued {
			continue
		}
		woken := len(memory.refused) > 0 || s.backlogged
		for i, call := range s.calls {
			check(call.dueAt <= s.now || next.until <= call.dueAt, "the alarm rings for each timeout")
			check(call.dueAt > s.now || woken || i > 0, "the budget or the socket wakes a due call")
		}
		if s.takesRequests && len(s.calls) == 0 && !woken {
			check(next.wait.TakesRequests || next.until == s.request.notBefore, "a request is woken")
		}
		isMemory := slices.Contains(memory.lacks, next.wait.For)
		check(!isMemory || slices.Contains(memory.refused, next.wait.For), "it is in the line that it names")
	}
}
