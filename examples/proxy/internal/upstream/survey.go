package upstream

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

const (
	surveyClientID = "sluice-proxy"
	surveyTimeout  = 5 * time.Second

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

// Survey asks seed for the cluster's brokers, and returns them with the versions that all those
// which answer have in common. They differ during a rolling upgrade.
func (d *Dialer) Survey(ctx context.Context, seed *Broker) (*kmsg.MetadataResponse, Versions, error) {
	common, err := d.versions(ctx, seed)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := d.metadata(ctx, seed, common)
	if err != nil || len(cluster.Brokers) == 1 {
		return cluster, common, err
	}
	answers := make([]Versions, len(cluster.Brokers))
	var asking sync.WaitGroup
	for i, b := range cluster.Brokers {
		asking.Go(func() {
			// A broker that is down has no say until it is back.
			answers[i], _ = d.versions(ctx, NewBroker(func() []string { return []string{Addr(b.Host, b.Port)} }))
		})
	}
	asking.Wait()
	for _, theirs := range answers {
		if theirs == nil {
			continue
		}
		for key, api := range common {
			if shared, ok := theirs.Narrow(api); ok {
				common[key] = shared
			} else {
				delete(common, key)
			}
		}
	}
	return cluster, common, nil
}

// Addr joins a host and a port as they appear in replies.
func Addr(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

func (d *Dialer) versions(ctx context.Context, b *Broker) (Versions, error) {
	var resp kmsg.ApiVersionsResponse // v0, which every broker knows
	if err := d.ask(ctx, b, &kmsg.ApiVersionsRequest{}, &resp); err != nil {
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

func (d *Dialer) metadata(ctx context.Context, b *Broker, versions Versions) (*kmsg.MetadataResponse, error) {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	api, ok := versions.Narrow(protocol.API{Key: req.Key(), MaxVersion: req.MaxVersion()})
	if !ok {
		return new(kmsg.MetadataResponse), nil
	}
	req.Version = api.MaxVersion
	resp := kmsg.MetadataResponse{Version: req.Version}
	if err := d.ask(ctx, b, req, &resp); err != nil {
		return nil, fmt.Errorf("asking for Metadata, which must need no login: %w", err)
	}
	if len(resp.Brokers) > MaxBrokers {
		return nil, fmt.Errorf("the cluster has %d brokers and the limit is %d", len(resp.Brokers), MaxBrokers)
	}
	return &resp, nil
}

// ask makes one request on a link of its own.
func (d *Dialer) ask(ctx context.Context, b *Broker, req kmsg.Request, resp kmsg.Response) error {
	link := d.Open(b, func(error) {})
	defer link.cut(errClosed)
	defer context.AfterFunc(ctx, func() { link.cut(context.Cause(ctx)) })()
	// Each address that turns out to be dead may use up a dial's time first.
	limit := surveyTimeout + time.Duration(len(b.addrs())-1)*dialTimeout
	defer time.AfterFunc(limit, func() { link.cut(fmt.Errorf("no answer in %v", limit)) }).Stop()

	done := make(chan struct{})
	exchange := link.Send(req, surveyClientID, 0, func() { close(done) })
	<-done
	return exchange.Result(resp)
}
