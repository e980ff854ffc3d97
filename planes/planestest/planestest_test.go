package planestest_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
)

func TestStartServesAMux(t *testing.T) {
	mux := handlers.NewMux()
	srv := planestest.Start(t, mux)
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(t.Context(), srv)
	require.NoError(t, err)
	require.NotEmpty(t, resp.ApiKeys)
}

const lingerKey = 10000

// lingering returns a route that reads its body after giving it back, and answers with what it finds.
func lingering() *handlers.Mux {
	return handlers.NewMux(handlers.Raw(protocol.API{Key: lingerKey}, func(_ context.Context, c *handlers.Call) error {
		body := c.Body()
		c.ReleaseFrame()
		c.Append([]byte{body[0]})
		return nil
	}))
}

func TestOnlyTheTestsOwnServerIsPoisoned(t *testing.T) {
	mux := lingering()
	reply, err := planestest.Start(t, mux).Raw(t.Context(), lingerKey, 0, []byte("x"))
	require.NoError(t, err)
	require.Equal(t, []byte{0xDB}, reply)

	other, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux: mux, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	require.NoError(t, err)
	go func() { _ = other.Serve() }()
	defer func() { require.NoError(t, other.Shutdown(t.Context())) }()
	conn, err := net.Dial("tcp", other.Addr("data").String())
	require.NoError(t, err)
	defer conn.Close()
	reply, err = planestest.NewClient(conn).Raw(t.Context(), lingerKey, 0, []byte("x"))
	require.NoError(t, err)
	require.Equal(t, "x", string(reply))
}

func TestBenchmarksAreNotPoisoned(t *testing.T) {
	var reply []byte
	testing.Benchmark(func(b *testing.B) {
		reply, _ = planestest.Start(b, lingering()).Raw(b.Context(), lingerKey, 0, []byte("x"))
		b.SkipNow() // once is enough
	})
	require.Equal(t, "x", string(reply))
}

// Users' tests rely on this under the race detector, as they do with net/http.
func TestARequestAndItsReplyOrderMemory(t *testing.T) {
	var turns int
	srv := planestest.Start(t, handlers.NewMux(handlers.Raw(protocol.API{Key: lingerKey}, func(context.Context, *handlers.Call) error {
		turns++
		return nil
	})))
	client := srv.Dial()
	for range 10 {
		turns++
		_, err := client.Raw(t.Context(), lingerKey, 0, nil)
		require.NoError(t, err)
	}
	require.Equal(t, 20, turns)
}
