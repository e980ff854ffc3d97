package controller

import (
	"context"
	"time"
)

// maxAttendanceWait leaves time to answer an HTTP request that is waiting for the result.
const maxAttendanceWait = 6 * time.Second

// TakeAttendance finds out which nodes are running now. The metadata goes on showing one that has died
// until its session runs out. It needs metadata.SecondLevel.
var TakeAttendance = newAPI(10040, 1<<10, (*Controller).takeAttendance)

// Attendance lists the nodes that the controller has heard from since it was asked.
type Attendance struct {
	// Version includes every change acknowledged by the end of the count.
	Version int64
	// Voters is all of them. PresentVoters also hold the log as it was when the count began.
	Voters, PresentVoters []int32
	// Learners have no vote yet, and may be given one at any moment.
	Learners []int32
	// PresentBrokers are neither fenced nor shutting down.
	PresentBrokers []int32
}

func (c *Controller) takeAttendance(ctx context.Context, live *sessions, _ *struct{}) (Attendance, error) {
	began, end := time.Now(), c.quorum.LastIndex()
	if _, err := c.latest(ctx, live, nil); err != nil { // which also hurries the voters' heartbeats
		return Attendance{}, err
	}
	wait := min(c.options.SessionTimeout/2, maxAttendanceWait)
	for polls := time.Tick(wait / 100); ; {
		found, complete := c.attendanceSince(began, end, live)
		if complete || time.Since(began) > wait {
			var err error
			found.Version, err = c.latest(ctx, live, nil)
			return found, err
		}
		select {
		case <-polls:
		case <-ctx.Done():
			return Attendance{}, errNotController
		}
	}
}

func (c *Controller) attendanceSince(began time.Time, end uint64, live *sessions) (found Attendance, complete bool) {
	awaited := 0
	for _, voter := range c.Progress() {
		if voter.Learner {
			found.Learners = append(found.Learners, voter.ID)
			continue
		}
		found.Voters = append(found.Voters, voter.ID)
		if !voter.Heard.Before(began) && voter.End >= end {
			found.PresentVoters = append(found.PresentVoters, voter.ID)
		} else {
			awaited++
		}
	}
	for _, b := range c.log.image().Brokers() {
		switch {
		case !b.Active():
		case live.heardSince(began, b.ID):
			found.PresentBrokers = append(found.PresentBrokers, b.ID)
		default:
			awaited++
		}
	}
	return found, awaited == 0
}

func (s *sessions) heardSince(began time.Time, id int32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.byBroker[id].arrived.Before(began)
}
