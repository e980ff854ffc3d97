package forward

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

const (
	maxSeeds     = 16
	maxHookBytes = 256 << 20

	// defaultMaxFetchBytes leaves a reply room to fit the largest pooled buffer.
	defaultMaxFetchBytes = 4_000_000
)

// Options describe a proxy. Only Upstream is required.
type Options struct {
	// Listen is where clients bootstrap, in place of the address of Server's listener. With neither, it
	// is a free loopback port. If the cluster has several brokers and this is a fixed port P, broker N
	// is served at P+1+N. Otherwise each broker gets a free port.
	Listen string

	// Upstream has the host:port of 1 to 16 brokers of the cluster, which are tried in order.
	Upstream []string

	// TLS and SASL, if set, secure each connection to the cluster, which sees every client as the proxy.
	TLS  *tls.Config
	SASL sasl.Mechanism

	// Produced, if set, is given each record on its way to the cluster, and Fetched each on its way back.
	Produced, Fetched Hook

	// Middleware wraps every route. It may change the decoded request, which is what is sent upstream.
	// Under acl.Middleware, only a client with unlimited rights may have the cluster match a pattern of topics.
	Middleware []handlers.Middleware

	// Serves, if set, chooses among the APIs that the proxy knows. The others are not advertised.
	Serves func(kmsg.Key) bool

	// AdvertisedHost is the host that clients are sent to. By default it is a client's TLS server name,
	// or else the address that it connected to.
	AdvertisedHost string

	// AdvertisedPort, if set, is the port by which clients reach Listen through a port mapping. With A
	// here, broker N is advertised at A+1+N.
	AdvertisedPort int

	// MaxFetchBytes lowers what one Fetch may ask for, so that a slow consumer holds little memory. The
	// default is 4,000,000. A broker sends a first batch that is larger all the same.
	MaxFetchBytes int32

	// Server is the side that clients see: its TLS and SASL, limits and quotas. The data plane may have one
	// listener, which is copied for each broker, and no Mux.
	Server planes.Config

	// Logger is told of new listeners and of a cluster that does not answer. It takes the place of Server's.
	// With neither, it is slog.Default().
	Logger *slog.Logger
}

// resolve returns a checked copy with the defaults filled in.
func (opts Options) resolve() (*Options, error) {
	var first planes.Listener
	switch count := len(opts.Server.Data.Listeners); count {
	case 0:
	case 1:
		first = opts.Server.Data.Listeners[0]
	default:
		return nil, fmt.Errorf("listeners: a proxy takes one, which it copies for each broker, and there are %d", count)
	}
	first.Name = cmp.Or(first.Name, "data")
	first.Addr = cmp.Or(opts.Listen, first.Addr, "127.0.0.1:0")
	opts.Server.Data.Listeners = []planes.Listener{first}
	opts.Server.Logger = cmp.Or(opts.Logger, opts.Server.Logger, slog.Default())
	opts.Upstream = slices.Clone(opts.Upstream)
	opts.MaxFetchBytes = cmp.Or(opts.MaxFetchBytes, defaultMaxFetchBytes)

	switch {
	case opts.Server.Data.Mux != nil:
		return nil, errors.New("Server.Data.Mux: a proxy has its own routes; wrap them with Middleware")
	case first.Network == "unix":
		return nil, errors.New("listeners: a proxy must listen on TCP, to have addresses to advertise")
	case opts.AdvertisedHost != "" && !isHost(opts.AdvertisedHost):
		return nil, fmt.Errorf("AdvertisedHost: %q is not a host's name or address", opts.AdvertisedHost)
	case opts.AdvertisedPort < 0 || opts.AdvertisedPort > math.MaxUint16:
		return nil, fmt.Errorf("AdvertisedPort: %d is not from 0 to 65535", opts.AdvertisedPort)
	case opts.MaxFetchBytes < 0:
		return nil, fmt.Errorf("MaxFetchBytes: %d is negative", opts.MaxFetchBytes)
	}
	if err := checkSeeds(opts.Upstream, first.Addr); err != nil {
		return nil, fmt.Errorf("upstream: %w", err)
	}
	return &opts, nil
}

func checkSeeds(seeds []string, listen string) error {
	if len(seeds) == 0 || len(seeds) > maxSeeds {
		return fmt.Errorf("it needs 1 to %d addresses, and has %d", maxSeeds, len(seeds))
	}
	for _, seed := range seeds {
		host, digits, _ := net.SplitHostPort(seed)
		port, err := strconv.ParseUint(digits, 10, 16)
		switch {
		case err != nil || !isHost(host):
			return fmt.Errorf("%q is not host:port, with a port up to 65535", seed)
		case port == 0:
			return fmt.Errorf("%q needs a port other than 0", seed)
		case seed == listen:
			return fmt.Errorf("the proxy listens on %s, and would forward to itself", seed)
		}
	}
	return nil
}
