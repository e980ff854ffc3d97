package controller

import (
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/beat"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// sessions decides when brokers are fenced. It lives only in the controller's memory, so a new
// controller gives every broker a full timeout.
type sessions struct {
	interval, timeout time.Duration
	roll              roll
	stalls            stalls
	tendSoon          chan struct{}

	mu        sync.Mutex
	began     time.Time
	lastSweep time.Time
	byBroker  map[int32]session
}

type session struct {
	heard time.Time
	// arrived is when a heartbeat last came. Unlike heard, it makes no allowances.
	arrived time.Time
	// ended is the epoch of a process that is known to be gone, or 0.
	ended int64
}

func newSessions(now time.Time, interval, timeout time.Duration) *sessions {
	return &sessions{
		interval: interval, timeout: timeout, began: now, lastSweep: now, byBroker: map[int32]session{},
		tendSoon: make(chan struct{}, 1),
	}
}

func (s *sessions) of(id int32) session {
	if found, ok := s.byBroker[id]; ok {
		return found
	}
	return session{heard: s.began}
}

func (s *sessions) heard(now time.Time, id int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byBroker[id] = session{heard: now, arrived: now}
}

// end spares a process that is known to be gone the rest of its timeout.
func (s *sessions) end(b metadata.Broker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byBroker[b.ID] = session{heard: s.of(b.ID).heard, ended: b.Epoch}
}

// expired returns the brokers to fence now. It holds them back while another may have failed at the
// same moment, because fencing two in turn would leave only the second in their ISRs.
func (s *sessions) expired(now time.Time, brokers []metadata.Broker) (silent []metadata.BrokerRef) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discountPause(now)
	firstSilent, quietestOther := now, time.Time{}
	for _, b := range brokers {
		switch found := s.of(b.ID); {
		case b.Fenced:
		case found.ended == b.Epoch || now.Sub(found.heard) >= s.timeout:
			silent = append(silent, metadata.BrokerRef{ID: b.ID, Epoch: b.Epoch})
			if found.heard.Before(firstSilent) {
				firstSilent = found.heard
			}
		case quietestOther.IsZero() || found.heard.Before(quietestOther):
			quietestOther = found.heard
		}
	}
	// Two that fail an interval apart can have last been heard two intervals apart. The rest is for jitter.
	if !quietestOther.IsZero() && quietestOther.Sub(firstSilent) <= s.interval*5/2 {
		return nil
	}
	return silent
}

// untilSweep is how long expired can wait: for the next heartbeats, as long as none has been missed.
func (s *sessions) untilSweep(now time.Time, brokers []metadata.Broker) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range brokers {
		if found := s.byBroker[b.ID]; !b.Fenced && (found.ended == b.Epoch || now.Sub(found.heard) > s.interval*3/2) {
			return s.interval / 5
		}
	}
	return beat.Next(now, s.interval)
}

// discountPause does not hold against brokers the time for which the controller itself stood still.
func (s *sessions) discountPause(now time.Time) {
	since := s.lastSweep
	s.lastSweep = now
	pause := now.Sub(since)
	if pause < 2*s.interval {
		return
	}
	s.began = s.began.Add(pause)
	for id, found := range s.byBroker {
		if found.heard = found.heard.Add(pause); found.heard.After(now) {
			found.heard = now
		}
		s.byBroker[id] = found
	}
}
