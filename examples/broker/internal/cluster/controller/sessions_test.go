package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

const (
	interval, timeout = 250, 2000 // milliseconds
	never             = 1 << 30
)

func at(millis int) time.Time { return time.Unix(0, 0).Add(time.Duration(millis) * time.Millisecond) }

// A life is a broker that sends heartbeats from first until it fails.
type life struct{ first, fails int }

type fencing struct {
	at  int
	ids []int32
}

// simulate runs a controller for ten seconds. It does nothing at the times for which each returns false.
func simulate(lives []life, each func(now int, s *sessions, brokers []metadata.Broker) bool) (fencings []fencing) {
	s := newSessions(at(0), interval*time.Millisecond, timeout*time.Millisecond)
	var brokers []metadata.Broker
	for id := range lives {
		brokers = append(brokers, metadata.Broker{ID: int32(id), Epoch: 1})
	}
	for now := 0; now < 10_000; now += 10 {
		if each != nil && !each(now, s, brokers) {
			continue
		}
		var ids []int32
		for _, ref := range s.expired(at(now), brokers) {
			brokers[ref.ID].Fenced, ids = true, append(ids, ref.ID)
		}
		if ids != nil {
			fencings = append(fencings, fencing{now, ids})
		}
		for id, l := range lives {
			if now >= l.first && now < l.fails && (now-l.first)%interval == 0 {
				s.heard(at(now), int32(id))
			}
		}
	}
	return fencings
}

func TestALoneFailureIsFencedAtItsTimeout(t *testing.T) {
	assert.Equal(t, []fencing{{1000 + timeout, []int32{0}}}, simulate([]life{{0, 1010}, {100, never}}, nil))
}

func TestFailuresWithinAnIntervalAreFencedInOneStep(t *testing.T) {
	for phase := 0; phase < interval; phase += 10 {
		for fails := 1000; fails < 1000+interval; fails += 10 {
			fencings := simulate([]life{{0, fails}, {phase, fails + interval}, {0, never}}, nil)
			if assert.Len(t, fencings, 1) {
				assert.Equal(t, []int32{0, 1}, fencings[0].ids)
				assert.LessOrEqual(t, fencings[0].at, fails+interval+timeout)
			}
		}
	}
}

func TestALaterFailureDoesNotPutOffTheFirst(t *testing.T) {
	assert.Equal(t, []fencing{{3000, []int32{0}}, {4000, []int32{1}}}, simulate([]life{{0, 1010}, {0, 2010}}, nil))
}

func TestAControllerThatStoodStillFencesNobody(t *testing.T) {
	paused := func(now int, _ *sessions, _ []metadata.Broker) bool { return now < 1000 || now > 6000 }
	assert.Empty(t, simulate([]life{{0, never}, {100, never}}, paused))
}

func TestARestartEndsASessionOnceTheOthersAreAccountedFor(t *testing.T) {
	restart := func(now int, s *sessions, brokers []metadata.Broker) bool {
		if now == 1100 {
			s.end(brokers[0])
		}
		return true
	}
	assert.Equal(t, []fencing{{1100, []int32{0}}}, simulate([]life{{0, 1010}}, restart))
	assert.Equal(t, []fencing{{1760, []int32{0}}}, simulate([]life{{0, 1010}, {0, never}}, restart))
	assert.Equal(t, []fencing{{3000, []int32{0, 1}}}, simulate([]life{{0, 1010}, {0, 1010}}, restart))
}

func TestSweepsQuickenOnlyWhileABrokerIsInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slow, quick = interval * time.Millisecond, interval * time.Millisecond / 5
		s := newSessions(time.Now(), slow, timeout*time.Millisecond)
		brokers := []metadata.Broker{{ID: 0, Epoch: 1}, {ID: 1, Epoch: 1, Fenced: true}}
		assert.Equal(t, quick, s.untilSweep(time.Now(), brokers), "not heard yet")
		s.heard(time.Now(), 0)
		for _, want := range []time.Duration{slow, slow, quick} {
			assert.Equal(t, want, s.untilSweep(time.Now(), brokers))
			time.Sleep(want)
		}
		s.heard(time.Now(), 0)
		assert.Equal(t, slow-quick, s.untilSweep(time.Now(), brokers))
		s.end(brokers[0])
		assert.Equal(t, quick, s.untilSweep(time.Now(), brokers), "restarted")
	})
}
