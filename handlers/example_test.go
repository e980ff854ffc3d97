package handlers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// serve starts a server for an example, and connects to it.
func serve(mux *handlers.Mux) (client *planestest.Client, stop func()) {
	srv := must(planes.Listen(planes.Config{Data: planes.Plane{Mux: mux, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}}}))
	go func() { _ = srv.Serve() }()
	client = planestest.NewClient(must(net.Dial("tcp", srv.Addr("data").String())))
	return client, func() { _, _ = client.Close(), srv.Shutdown(context.Background()) }
}

// ask sends one request to a raw handler, and prints the reply.
func ask(h handlers.Handler, body string) {
	client, stop := serve(handlers.NewMux(handlers.Raw(protocol.API{Key: 10000}, h)))
	defer stop()
	fmt.Printf("%s\n", must(client.Raw(context.Background(), 10000, 0, []byte(body))))
}

func metadata(_ context.Context, _ *handlers.Call, _ *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
	resp.ClusterID = new("example")
	return nil
}

func echo(_ context.Context, c *handlers.Call) error {
	c.Append(c.Body())
	return nil
}

func ExampleNewMux() {
	forward := echo
	mux := handlers.NewMux(
		handlers.Typed(0, 12, metadata),              // any kmsg request, versions 0 to 12
		handlers.Raw(protocol.API{Key: 10000}, echo), // your own key: bytes in, bytes out
		handlers.Fallback(forward),                   // every other key, for a proxy
	)
	client, stop := serve(mux)
	defer stop()

	ctx := context.Background()
	fmt.Println(*must((&kmsg.MetadataRequest{Version: 12}).RequestWith(ctx, client)).ClusterID)
	fmt.Printf("%s\n", must(client.Raw(ctx, 10000, 0, []byte("ping"))))
	// Output:
	// example
	// ping
}

func ExampleCall_Delay() {
	askBackend := func(question []byte, answered func([]byte)) { go answered(bytes.ToUpper(question)) }
	ask(func(_ context.Context, c *handlers.Call) error {
		var result []byte
		wake := c.Delay(5*time.Second, func(_ context.Context, why handlers.WakeReason) error {
			if why != handlers.Woken {
				return errors.New("the backend did not answer")
			}
			c.Append(result)
			return nil
		})
		askBackend(bytes.Clone(c.Body()), func(answer []byte) { result = answer; wake() })
		return nil
	}, "later")
	// Output: LATER
}

func ExampleGo() {
	lookUp := func(ctx context.Context, key string) ([]byte, error) { return []byte("the value of " + key), ctx.Err() }
	ask(func(ctx context.Context, c *handlers.Call) error {
		key := string(c.Body())
		return handlers.Go(ctx, c,
			func(ctx context.Context) ([]byte, error) { return lookUp(ctx, key) },
			func(_ context.Context, value []byte, err error) error {
				c.Append(value)
				return err
			})
	}, "colour")
	// Output: the value of colour
}

// A call waits for the log to grow, and then reads it from slow storage.
func ExampleGo_afterAwait() {
	var (
		appended handlers.Waitlist[string]
		end      atomic.Int64
	)
	time.AfterFunc(10*time.Millisecond, func() {
		end.Add(1)
		appended.Notify("orders-0")
	})
	readStorage := func(ctx context.Context) ([]byte, error) { return []byte("one record"), ctx.Err() }
	ask(func(ctx context.Context, c *handlers.Call) error {
		keys := []string{"orders-0"}
		return appended.Await(ctx, c, keys, time.Minute, func(ctx context.Context, _ bool) (bool, error) {
			if end.Load() == 0 {
				return false, nil
			}
			return true, handlers.Go(ctx, c, readStorage, func(_ context.Context, records []byte, err error) error {
				c.Append(records)
				return err
			})
		})
	}, "")
	// Output: one record
}

func ExampleCall_Reserve() {
	report := []byte("a large reply")
	ask(func(ctx context.Context, c *handlers.Call) error {
		return c.Reserve(ctx, len(report), func(context.Context) error {
			c.Append(bytes.ToUpper(report))
			return nil
		})
	}, "")
	// Output: A LARGE REPLY
}

func ExampleWaitlist() {
	var (
		appended handlers.Waitlist[string]
		end      atomic.Int64
	)
	time.AfterFunc(10*time.Millisecond, func() {
		end.Add(1)
		appended.Notify("orders-0") // after the change
	})
	ask(func(ctx context.Context, c *handlers.Call) error {
		return appended.Await(ctx, c, []string{"orders-0"}, time.Minute, func(_ context.Context, last bool) (bool, error) {
			if end.Load() == 0 && !last {
				return false, nil // park until the next Notify
			}
			c.Append(fmt.Appendf(nil, "the log ends at %d", end.Load()))
			return true, nil
		})
	}, "")
	// Output: the log ends at 1
}

func ExampleCall_Attach() {
	segment := must(os.Open("example_test.go"))
	unpin := func() { _ = segment.Close() }
	client, stop := serve(handlers.NewMux(handlers.Typed(4, 12, func(_ context.Context, c *handlers.Call, _ *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
		p := kmsg.NewFetchResponseTopicPartition()
		p.RecordBatches = c.Attach(protocol.FileRegion{File: segment, Offset: 8, Length: 8, Release: unpin})
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: "orders", Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return nil
	})))
	defer stop()
	fmt.Printf("%s\n", must((&kmsg.FetchRequest{Version: 12}).RequestWith(context.Background(), client)).Topics[0].Partitions[0].RecordBatches)
	// Output: handlers
}

func ExampleMux_Use() {
	mux := handlers.NewMux(handlers.Raw(protocol.API{Key: 10000}, echo))
	var requests handlers.Local[int] // one for each connection
	mux.Use(func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			count := requests.Of(c.Conn())
			*count++
			fmt.Println("request", *count, "from", c.Conn().Principal().Name)
			return next(ctx, c)
		}
	})
	client, stop := serve(mux)
	defer stop()
	for range 2 {
		must(client.Raw(context.Background(), 10000, 0, nil))
	}
	// Output:
	// request 1 from ANONYMOUS
	// request 2 from ANONYMOUS
}
