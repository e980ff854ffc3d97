package logs

import (
	"math"
	"sync"

	"golang.org/x/sync/errgroup"
)

// wholeLog is the offset that asks a sweeper to delete a log.
const wholeLog = math.MaxInt64

// A sweeper trims and deletes logs in the background.
type sweeper struct {
	writer *writer
	wake   signal

	mu     sync.Mutex
	wanted map[string]int64
}

// free has a log's chunks below offset freed, once all that the writer has accepted is stored. So
// whatever makes them needless must be given to the writer first.
func (s *sweeper) free(log string, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted[log] = max(s.wanted[log], offset)
	s.wake.raise()
}

func (s *sweeper) run() {
	for {
		select {
		case <-s.wake:
		case <-s.writer.life.Done():
			return
		}
		if err := s.sweep(); err != nil && s.writer.life.Err() == nil {
			s.writer.complain(err)
			s.writer.pause(maxRetryWait)
		}
	}
}

func (s *sweeper) sweep() error {
	s.mu.Lock()
	wanted := s.wanted
	s.wanted = map[string]int64{}
	s.mu.Unlock()
	if err := s.writer.sync(s.writer.life); err != nil {
		return err
	}
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for log, offset := range wanted {
		if s.writer.life.Err() != nil {
			break
		}
		calls.Go(func() (err error) {
			if offset == wholeLog {
				err = s.writer.delete(log)
			} else {
				err = s.writer.trim(log, offset)
			}
			if err != nil {
				s.free(log, offset)
			}
			return err
		})
	}
	return calls.Wait()
}
