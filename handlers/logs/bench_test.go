package logs_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/reactor/client"
)

// A load is connections that each keep some requests in flight.
type load struct{ connections, inFlight, requestsEach int }

// run returns the requests a second. Each connection has its own next and check, which see its requests in order.
func (l load) run(b *testing.B, addr string,
	script func(connection int) (next func() kmsg.Request, check func(kmsg.Response) error),
) float64 {
	var all sync.WaitGroup
	began := time.Now()
	for i := range l.connections {
		conn, err := new(client.Dialer).Dial(b.Context(), addr)
		require.NoError(b, err)
		next, check := script(i)
		all.Go(func() {
			defer conn.Close()
			assert.NoError(b, l.drive(b.Context(), conn, next, check))
		})
	}
	all.Wait()
	return float64(l.connections*l.requestsEach) / time.Since(began).Seconds()
}

func (l load) drive(ctx context.Context, conn *client.Conn, next func() kmsg.Request, check func(kmsg.Response) error,
) error {
	var window []*client.Pending
	for sent := 0; sent < l.requestsEach || len(window) > 0; {
		if sent < l.requestsEach && len(window) < l.inFlight {
			pending, err := conn.Send(ctx, next())
			if err != nil {
				return err
			}
			window, sent = append(window, pending), sent+1
			continue
		}
		resp, err := window[0].Response(ctx)
		if err == nil {
			err = check(resp)
		}
		if err != nil {
			return err
		}
		window = window[1:]
	}
	return nil
}

// inOrder checks that a connection's writes succeed at rising offsets.
func inOrder() func(kmsg.Response) error {
	last := int64(-1)
	return func(resp kmsg.Response) error {
		answer := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		if answer.ErrorCode != 0 || answer.BaseOffset <= last {
			return fmt.Errorf("error %d at offset %d, after %d", answer.ErrorCode, answer.BaseOffset, last)
		}
		last = answer.BaseOffset
		return nil
	}
}

// BenchmarkSlowStore reports the share of 6,400 requests a second that 64 idempotent producers get,
// with 5 in flight each, from a store whose every call takes 50 ms.
func BenchmarkSlowStore(b *testing.B) {
	const delay = 50 * time.Millisecond
	l := load{connections: 64, inFlight: 5, requestsEach: 500}
	for _, partitions := range []int{1, 64} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			var rates float64
			for b.Loop() {
				store := new(distant)
				s := serve(b, store, logs.Options{})
				require.NoError(b, s.kafka.CreateTopic(b.Context(), orders, int32(partitions), nil))
				store.intercept(func(context.Context, string) error {
					time.Sleep(delay)
					return nil
				})
				rates += l.run(b, s.Bootstrap(), func(i int) (func() kmsg.Request, func(kmsg.Response) error) {
					batch, sequence := plain(b, strings.Repeat("x", 100)), int32(0)
					req := produceRequest(int32(i%partitions), batch, patience)
					return func() kmsg.Request {
						batch.SetProducer(int64(i), 0, sequence)
						sequence++
						return req
					}, inOrder()
				})
			}
			b.ReportMetric(rates/float64(b.N)*delay.Seconds()/float64(l.connections*l.inFlight), "of-ideal")
		})
	}
}
