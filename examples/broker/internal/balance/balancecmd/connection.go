package balancecmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/reactor/client"
)

const connectTimeout = 10 * time.Second

type connection struct {
	BootstrapServer string `placeholder:"HOST:PORT,..." help:"Any of the cluster's brokers."`

	Security client.SecurityFlags `embed:""`
}

// open returns a client that one of the bootstrap servers has answered.
func (c *connection) open(ctx context.Context) (*kgo.Client, error) {
	seeds := strings.FieldsFunc(c.BootstrapServer, func(r rune) bool { return r == ',' || r == ' ' })
	for _, addr := range seeds {
		if host, port, _ := net.SplitHostPort(addr); host == "" || port == "" {
			return nil, fmt.Errorf("--bootstrap-server must be HOST:PORT, such as 127.0.0.1:9092, not %q", addr)
		}
	}
	if len(seeds) == 0 {
		return nil, errors.New("--bootstrap-server names no server")
	}
	// A broker that is stopping closes new connections, which must not be taken for a need of TLS.
	options := []kgo.Opt{kgo.SeedBrokers(seeds...), kgo.ClientID("sluice-balance"), kgo.AlwaysRetryEOF(), kgo.RetryTimeout(connectTimeout), kgo.MetadataMinAge(time.Second)}
	config, mechanism, err := c.Security.Load("--")
	if err != nil {
		return nil, err
	}
	if config != nil {
		options = append(options, kgo.DialTLSConfig(config))
	}
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("--bootstrap-server: %w", err)
	}
	for _, seed := range client.SeedBrokers() {
		if err = greet(ctx, seed); err == nil {
			return client, nil
		}
	}
	client.Close()
	if _, failedToDial := errors.AsType[*net.OpError](err); !failedToDial || errors.Is(err, syscall.ECONNRESET) {
		err = fmt.Errorf("%w (do the --tls and --sasl flags match the listener?)", err)
	}
	return nil, fmt.Errorf("cannot reach %s: %w", c.BootstrapServer, err)
}

func greet(ctx context.Context, seed *kgo.Broker) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	_, err := seed.Request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	return err
}
