package load

import (
	"cmp"
	"context"
	"time"
)

// Probe times single requests on a connection that is otherwise quiet.
type Probe struct {
	conn *conn
}

// NewProbe connects and completes one untimed request. The caller must call Close.
func NewProbe(ctx context.Context, addr string, exchange Exchange) (*Probe, error) {
	c, err := connect(ctx, addr, exchange, 1)
	if err != nil {
		return nil, err
	}
	return &Probe{conn: c}, nil
}

// Run sends at least one request, and more until d has passed, each after a pause.
func (p *Probe) Run(ctx context.Context, pause, d time.Duration) (Latency, error) {
	defer context.AfterFunc(ctx, p.Close)()

	end := time.Now().Add(d)
	if err := p.conn.SetDeadline(end.Add(replyTimeout)); err != nil {
		return Latency{}, err
	}
	latencies := newRecorder()
	for more := true; more; more = time.Now().Before(end) {
		time.Sleep(pause)
		sent := time.Now()
		if err := p.conn.round(); err != nil {
			return Latency{}, cmp.Or(ctx.Err(), err)
		}
		latencies.add(time.Since(sent))
	}
	latency, _ := latencies.summary()
	return latency, nil
}

// Close closes the connection.
func (p *Probe) Close() {
	p.conn.Close()
}
