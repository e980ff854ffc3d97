package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// stallSessions is how many session timeouts a broker may keep an election waiting for its report.
const stallSessions = 5

// stalls finds the brokers that send heartbeats but do not report their logs, as when a disk hangs.
// An election waits for every replica that is up, so these must be fenced.
type stalls struct {
	// Only the controller's loop uses these.
	version int64
	owed    map[int32]int           // reports, in the image of that version
	waited  map[int32]time.Duration // since the broker last reported, or owed fewer

	mu       sync.Mutex
	fencedAt map[int32]int64 // the version
	reported map[int32]bool  // since overdue was last called
}

// overdue is called each waitCheckInterval. It counts calls, so the controller's own pauses are held against nobody.
func (s *stalls) overdue(image *metadata.Image, limit time.Duration) (stalled []metadata.BrokerRef) {
	before, reported := s.owed, s.takeReported()
	if image.Version != s.version {
		s.version, s.owed = image.Version, image.OwedReports()
	}
	waited := map[int32]time.Duration{}
	for id, owed := range s.owed {
		if before[id] > 0 && owed >= before[id] && !reported[id] {
			waited[id] = s.waited[id] + waitCheckInterval
		}
		if b, _ := image.Broker(id); waited[id] >= limit {
			stalled = append(stalled, b.Ref())
			s.hold(id, image.Version)
		}
	}
	s.waited = waited
	return stalled
}

// heard notes a broker's progress, which what it owes can hide: that grows as the others report.
func (s *stalls) heard(r *metadata.Reports) {
	if !slices.ContainsFunc(r.Logs, func(log metadata.LogReport) bool { return log.Copy != nil }) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reported == nil {
		s.reported = map[int32]bool{}
	}
	s.reported[r.Broker.ID] = true
}

func (s *stalls) takeReported() map[int32]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	reported := s.reported
	s.reported = nil
	return reported
}

// holdFenced is for a new controller, which cannot know why brokers were fenced. Each must catch up with its first image.
func (s *stalls) holdFenced(image *metadata.Image) {
	for _, b := range image.Brokers() {
		if b.Fenced {
			s.hold(b.ID, image.Version-1)
		}
	}
}

func (s *stalls) hold(id int32, version int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fencedAt == nil {
		s.fencedAt = map[int32]int64{}
	}
	s.fencedAt[id] = version
}

// holds reports whether a broker has acted on nothing since it was found stalled.
func (s *stalls) holds(id int32, applied int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, found := s.fencedAt[id]
	return found && applied <= version
}

func (c *Controller) fenceStalled(ctx context.Context, s *stalls) {
	stalled := s.overdue(c.log.image(), stallSessions*c.options.SessionTimeout)
	for _, b := range stalled {
		c.logger.Error("a broker does not report its logs, so its disk may have hung", "id", b.ID)
	}
	c.fence(ctx, stalled)
}
