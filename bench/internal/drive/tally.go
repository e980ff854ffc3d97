package drive

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/twmb/franz-go/pkg/kerr"
)

const maxErrorKinds = 32

// outcome is what one right reply carried.
type outcome struct {
	records, bytes int64
	throttled      bool
	lag            time.Duration // of its request: how late the generator was, with nothing holding it back
}

// tally gathers a step's figures from every lane.
type tally struct {
	mu              sync.Mutex
	latency, recent *hdrhistogram.Histogram // of the step, and since the last moment
	lag, net        *hdrhistogram.Histogram // net is each request's latency less its lag
	counts          Counts
	errors          map[string]int64
	lastReply       time.Duration
}

func newTally() *tally {
	histogram := func() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(time.Hour), 3) }
	return &tally{latency: histogram(), recent: histogram(), lag: histogram(), net: histogram(), errors: map[string]int64{}}
}

func record(h *hdrhistogram.Histogram, d time.Duration, count int64) {
	_ = h.RecordValues(min(max(int64(d), 1), h.HighestTrackableValue()), count) // refuses only what is out of range
}

func (t *tally) addUnsent(waited time.Duration, count int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Unsent += count
	record(t.latency, waited, count)
	record(t.net, waited, count)
}

func (t *tally) addError(err error, count int64) {
	name := errorName(err)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.errors[name] == 0 && len(t.errors) >= maxErrorKinds {
		name = "other"
	}
	t.errors[name] += count
	t.counts.Errors += count
}

// errorName leaves out addresses, so that like errors are counted together.
func errorName(err error) string {
	var (
		code    *kerr.Error
		network *net.OpError
	)
	switch {
	case errors.As(err, &code):
		return code.Message
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "no reply in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "connection closed by the server"
	case errors.As(err, &network):
		return network.Err.Error()
	}
	return err.Error()
}

// notebook holds one lane's samples for a short while, so that lanes seldom meet at the tally's lock.
type notebook struct {
	tally                 *tally
	latencies, lags, nets []time.Duration
	counts                Counts
	latest, handedIn      time.Duration
}

func (n *notebook) addLag(lag time.Duration) { n.lags = append(n.lags, lag) }

// addReply notes a right reply that arrived at t.
func (n *notebook) addReply(t, intended time.Duration, o outcome) {
	n.latencies, n.latest = append(n.latencies, t-intended), t
	n.nets = append(n.nets, t-intended-o.lag)
	n.counts.Records += o.records
	n.counts.Bytes += o.bytes
	if o.throttled {
		n.counts.Throttled++
	}
}

func (n *notebook) flushIfDue(t time.Duration) {
	if len(n.latencies)+len(n.lags) >= 128 || t-n.handedIn > 10*time.Millisecond {
		n.handedIn = t
		n.flush()
	}
}

func (n *notebook) flush() {
	t := n.tally
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, d := range n.latencies {
		record(t.net, n.nets[i], 1)
		record(t.latency, d, 1)
		record(t.recent, d, 1)
	}
	for _, d := range n.lags {
		record(t.lag, d, 1)
	}
	t.counts.Requests += int64(len(n.latencies))
	t.counts.Records += n.counts.Records
	t.counts.Bytes += n.counts.Bytes
	t.counts.Throttled += n.counts.Throttled
	t.counts.Redirected += n.counts.Redirected
	t.counts.Unacknowledged += n.counts.Unacknowledged
	t.lastReply = max(t.lastReply, n.latest)
	n.latencies, n.lags, n.nets, n.counts = n.latencies[:0], n.lags[:0], n.nets[:0], Counts{}
}
