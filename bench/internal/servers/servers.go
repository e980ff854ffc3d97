// Package servers holds Sluice and the peers that it is measured against. Each
// answers ApiVersions and Heartbeat.
package servers

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/bench/internal/burn"
)

// Kind names an implementation.
type Kind string

// The implementations.
const (
	Sluice    Kind = "sluice"
	Memory    Kind = "memory"
	Gnet      Kind = "gnet"
	Goroutine Kind = "goroutine"
	Kfake     Kind = "kfake"
)

// maxVersion is the newest Heartbeat and ApiVersions that every server answers.
const maxVersion = 4

// SinkKey is the API key of a raw request of any size, which is answered with the length and the last
// byte of its body. Every server but kfake and memory has it.
const SinkKey = 10003

// appendReceipt appends the answer to a request for SinkKey.
func appendReceipt(out, body []byte) []byte {
	return append(kbin.AppendInt32(out, int32(len(body))), body[max(len(body)-1, 0):]...)
}

// HeartbeatErrorCode is the code in this server's Heartbeat replies.
func (k Kind) HeartbeatErrorCode() int16 {
	if k == Kfake {
		// Its own answer, and its quickest. A hook could say otherwise, at the
		// price of a goroutine per request.
		return kerr.GroupIDNotFound.Code
	}
	return 0
}

// Config describes a server.
type Config struct {
	Kind        Kind
	Listen      Addrs
	Work        burn.Work   // done for each Heartbeat on the data listener
	Threads     int         // peers: gnet's event loops or the others' GOMAXPROCS; 0 is one per CPU
	NoYield     bool        // Sluice: data workers never yield
	NonBlocking bool        // Sluice: Heartbeat skips the queue
	Metrics     bool        // Sluice: keep per-API figures, and gather them for Prometheus
	TLS         *tls.Config // Sluice and Goroutine: on the data listener
}

// Addrs is where a server listens. Control is empty if there is no such listener.
type Addrs struct {
	Data    string `json:"data"`
	Control string `json:"control,omitempty"`

	// Certificate is the data listener's, in DER form, if it uses TLS.
	Certificate []byte `json:"certificate,omitempty"`
}

// Server is a running server.
type Server struct {
	Addrs Addrs        // as bound, with any port 0 resolved
	Stop  func() error // call once
}

// Start binds the listeners and serves in the background.
func Start(cfg Config) (Server, error) {
	switch cfg.Kind {
	case Sluice:
		return startSluice(cfg)
	case Memory:
		return startPeer(cfg, listenMemory)
	case Gnet:
		return startPeer(cfg, listenGnet)
	case Goroutine:
		return startPeer(cfg, listenGoroutine)
	case Kfake:
		return startPeer(cfg, listenKfake)
	}
	return Server{}, fmt.Errorf("unknown server %q", cfg.Kind)
}

// listener is a peer serving one address.
type listener struct {
	addr string
	stop func() error
}

type listenFunc func(addr string, cfg Config) (listener, error)

// startPeer gives a peer the nearest thing it has to a control plane: a second
// instance in the same process.
func startPeer(cfg Config, listen listenFunc) (Server, error) {
	data, err := listen(cfg.Listen.Data, cfg)
	if err != nil {
		return Server{}, err
	}
	if cfg.Listen.Control == "" {
		return Server{Addrs: Addrs{Data: data.addr}, Stop: data.stop}, nil
	}
	control, err := listen(cfg.Listen.Control, Config{Threads: 1})
	if err != nil {
		return Server{}, errors.Join(err, data.stop())
	}
	return Server{
		Addrs: Addrs{Data: data.addr, Control: control.addr},
		Stop:  func() error { return errors.Join(data.stop(), control.stop()) },
	}, nil
}
