package replica

import "time"

// maxFlushDelay is a flush.ms beyond which no timer is set. The system writes its cache out long before.
const maxFlushDelay = 24 * time.Hour

// flushInTime has the log synced within flush.ms, if it holds anything that is not on the disk. Only
// such a log has a timer, so an idle one costs nothing. It needs mu.
func (p *Partition) flushInTime() {
	millis := p.config.FlushMillis
	if millis > maxFlushDelay.Milliseconds() || p.flushTimer != nil || p.log.Synced() >= p.log.Bounds().End {
		return
	}
	p.flushTimer = time.AfterFunc(time.Duration(millis)*time.Millisecond, p.flushNow)
}

func (p *Partition) flushNow() {
	err := p.log.Sync() // which a closed log refuses
	p.complainOfDisk("cannot sync a log", err)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flushTimer = nil; err == nil {
		p.flushInTime() // for what was written meanwhile
	}
}

// resetFlushTimer follows a change of settings. It needs mu.
func (p *Partition) resetFlushTimer() {
	if p.flushTimer != nil && p.flushTimer.Stop() {
		p.flushTimer = nil
	}
	p.flushInTime()
}
