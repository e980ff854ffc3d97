package upstream

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/reactor/client"
)

const (
	ownClientID   = "sluice-proxy"
	surveyTimeout = 5 * time.Second

	// MaxBrokers is the size of the largest cluster that the proxy stands in front of.
	MaxBrokers = 1024
)

// Versions holds, by key, the versions that a broker or a whole cluster supports.
type Versions map[int16]protocol.API

// Narrow returns the part of api that v supports too, or false if there is none.
func (v Versions) Narrow(api protocol.API) (protocol.API, bool) {
	theirs, ok := v[api.Key]
	api.MinVersion, api.MaxVersion = max(api.MinVersion, theirs.MinVersion), min(api.MaxVersion, theirs.MaxVersion)
	return api, ok && api.MinVersion <= api.MaxVersion
}

// Highest returns the highest version of an API, up to limit, that v supports.
func (v Versions) Highest(key kmsg.Key, limit int16) (int16, bool) {
	api, ok := v.Narrow(protocol.API{Key: key.Int16(), MaxVersion: limit})
	return api.MaxVersion, ok
}

// Cluster is what a survey finds.
type Cluster struct {
	// Metadata lists the brokers.
	Metadata *kmsg.MetadataResponse

	// Versions are those common to all brokers that answer. They differ during a rolling upgrade.
	Versions Versions

	// Features is the seed's answer to ApiVersions, for the features that it lists (KIP-584).
	Features *kmsg.ApiVersionsResponse
}

// Survey asks seed about its cluster, and then each broker about its versions.
func (d *Dialer) Survey(ctx context.Context, seed Broker) (*Cluster, error) {
	cluster := new(Cluster)
	if err := d.visit(ctx, seed, cluster.askSeed); err != nil {
		return nil, err
	}
	switch brokers := len(cluster.Metadata.Brokers); {
	case brokers > MaxBrokers:
		return nil, fmt.Errorf("the cluster has %d brokers and the limit is %d", brokers, MaxBrokers)
	case brokers > 1:
		for _, theirs := range d.versionsOfEach(ctx, cluster.Metadata.Brokers) {
			cluster.Versions.keepShared(theirs)
		}
	}
	return cluster, nil
}

func (c *Cluster) askSeed(ctx context.Context, conn *client.Conn) (err error) {
	c.Versions, err = askVersions(ctx, conn)
	if err != nil {
		return err
	}
	c.Features, c.Metadata = kmsg.NewPtrApiVersionsResponse(), kmsg.NewPtrMetadataResponse()
	if greeting := c.Versions.Greeting(ownClientID, "1"); greeting != nil {
		c.Features, err = greeting.RequestWith(ctx, conn)
		if err != nil {
			return err
		}
	}
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	version, ok := c.Versions.Highest(kmsg.Metadata, req.MaxVersion())
	if !ok {
		return nil
	}
	req.Version = version
	c.Metadata, err = req.RequestWith(ctx, conn)
	if err != nil {
		return fmt.Errorf("asking for Metadata (does the listener expect a login?): %w", err)
	}
	return nil
}

// Greeting returns the request that tells a broker the name of a client's software (KIP-511), or nil
// if brokers with these versions cannot be told.
func (v Versions) Greeting(name, version string) *kmsg.ApiVersionsRequest {
	const first, last = 3, 4
	highest, ok := v.Highest(kmsg.ApiVersions, last)
	if !ok || highest < first {
		return nil
	}
	return &kmsg.ApiVersionsRequest{Version: highest, ClientSoftwareName: name, ClientSoftwareVersion: version}
}

// versionsOfEach leaves out the brokers that are down, which have no say until they are back.
func (d *Dialer) versionsOfEach(ctx context.Context, brokers []kmsg.MetadataResponseBroker) []Versions {
	answers := make([]Versions, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		broker := func() []string { return []string{Addr(b.Host, b.Port)} }
		asking.Go(func() {
			_ = d.visit(ctx, broker, func(ctx context.Context, conn *client.Conn) (err error) {
				answers[i], err = askVersions(ctx, conn)
				return err
			})
		})
	}
	asking.Wait()
	return slices.DeleteFunc(answers, func(v Versions) bool { return v == nil })
}

func (v Versions) keepShared(theirs Versions) {
	for key, api := range v {
		if shared, ok := theirs.Narrow(api); ok {
			v[key] = shared
		} else {
			delete(v, key)
		}
	}
}

// Addr joins a host and a port as they appear in replies.
func Addr(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

func askVersions(ctx context.Context, conn *client.Conn) (Versions, error) {
	resp, err := new(kmsg.ApiVersionsRequest).RequestWith(ctx, conn) // v0, which every broker knows
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, fmt.Errorf("upstream refused ApiVersions: %w", err)
	}
	versions := make(Versions)
	for _, api := range resp.ApiKeys {
		versions[api.ApiKey] = protocol.API{Key: api.ApiKey, MinVersion: api.MinVersion, MaxVersion: api.MaxVersion}
	}
	return versions, nil
}

// visit calls ask with a connection of its own.
func (d *Dialer) visit(ctx context.Context, broker Broker, ask func(context.Context, *client.Conn) error) error {
	conn, err := d.dial(ctx, broker)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	return ask(ctx, conn)
}
