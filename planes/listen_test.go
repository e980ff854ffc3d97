package planes_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol"
)

func TestListensOnEveryKindOfAddress(t *testing.T) {
	socketPath := filepath.Join(t.TempDir(), "s")
	for network, addr := range map[string]string{"tcp4": "127.0.0.1:0", "tcp6": "[::1]:0", "unix": socketPath} {
		t.Run(network, func(t *testing.T) {
			probe, err := net.Listen(network, addr)
			if err != nil {
				t.Skipf("this system cannot listen on %s: %v", addr, err)
			}
			require.NoError(t, probe.Close())
			mux := handlers.NewMux(raw(testKey, func(_ context.Context, c *handlers.Call) error {
				c.Append([]byte(c.Conn().Listener() + " " + c.Conn().LocalAddr().String() + " " + c.Conn().RemoteAddr().String()))
				return nil
			}))
			srv := serveConfig(t, planes.Config{Data: planes.Plane{Mux: mux, Listeners: []planes.Listener{{}, {Name: "second", Network: network, Addr: addr}}}})
			w := dial(t, srv.Addr("second"))
			w.send(request(testKey, 1, ""))
			w.halfClose()
			want := "second " + w.RemoteAddr().String() + " "
			if network != "unix" { // such a client has no address
				want += w.LocalAddr().String()
			}
			assert.Contains(t, string(w.reply(1)), want)
			w.expectEOF()
		})
	}
	assert.NoFileExists(t, socketPath)
}

func TestPlanesHaveTheirOwnRoutes(t *testing.T) {
	srv := serveConfig(t, planes.Config{
		Data:    planes.Plane{Mux: handlers.NewMux(raw(testKey, echo))},
		Control: &planes.Plane{Mux: handlers.NewMux(raw(echoKey, echo))},
	})
	control := dial(t, srv.Addr("control"))
	control.expectServed()
	control.send(request(testKey, 1, ""))
	control.expectEOF()
	assert.Zero(t, srv.Snapshot().Data.Closes["bad_request"])
	assert.Nil(t, srv.Addr("no such listener"))
}

func TestConnectionsCostNoGoroutine(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{CloseGrace: time.Millisecond}, lot.route())
	srv.dial().expectServed()
	before := runtime.NumGoroutine()
	for range 200 {
		srv.dial().expectServed()
		srv.dial().send(request(parkKey, 1, ""))
		receive(t, lot)
	}
	assert.Less(t, runtime.NumGoroutine(), before+20)
}

func TestListenExplainsMistakesAndLeavesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	routes := func(routes ...handlers.Route) func(*planes.Config) {
		return func(c *planes.Config) { c.Data.Mux.Handle(routes...) }
	}
	for want, spoil := range map[string]func(*planes.Config){
		"no Mux":                            func(c *planes.Config) { c.Data.Mux = nil },
		"no Listeners":                      func(c *planes.Config) { c.Data.Listeners = nil },
		"no Addr":                           func(c *planes.Config) { c.Data.Listeners[0].Addr = "" },
		`network "udp"`:                     func(c *planes.Config) { c.Data.Listeners[0].Network = "udp" },
		"missing port":                      func(c *planes.Config) { c.Data.Listeners[0].Addr = "127.0.0.1" },
		"address already in use":            func(c *planes.Config) { c.Control.Listeners[0].Addr = taken.Addr().String() },
		`are named "data"`:                  func(c *planes.Config) { c.Control.Listeners[0].Name = "data" },
		"control plane: the field Limits.W": func(c *planes.Config) { c.Control.Limits.Workers = -1 },
		"Limits.BudgetBytes":                func(c *planes.Config) { c.Data.Limits.BudgetBytes = 1000 },
		"Limits.MaxRequestBytes":            func(c *planes.Config) { c.Data.Limits.MaxRequestBytes = 1 << 30 },
		"Limits.IdleTimeout":                func(c *planes.Config) { c.Data.Limits.IdleTimeout = -time.Second },
		"has two routes":                    routes(raw(echoKey, echo)),
		"two fallback routes":               routes(handlers.Fallback(echo), handlers.Fallback(echo)),
		"has no handler":                    routes(raw(testKey, nil)),
		"must be positive":                  routes(raw(testKey, echo).MaxRequestBytes(0)),
		"versions 2 to 1":                   routes(handlers.Raw(protocol.API{Key: testKey, MinVersion: 2, MaxVersion: 1}, echo)),
		"kmsg can decode only":              routes(handlers.Typed(0, 99, replyEmpty[*kmsg.MetadataRequest, *kmsg.MetadataResponse])),
	} {
		t.Run(want, func(t *testing.T) {
			expectNoLeaks(t)
			cfg := bothPlanes()
			spoil(&cfg)
			srv, err := planes.Listen(cfg)
			require.ErrorContains(t, err, want)
			assert.Nil(t, srv)
		})
	}
}

func TestListenLeavesAFileInASocketsPlaceAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	cfg := bothPlanes()
	cfg.Data.Listeners = []planes.Listener{{Network: "unix", Addr: path}}
	_, err := planes.Listen(cfg)
	require.Error(t, err)
	assert.FileExists(t, path)
}
