package forward

import (
	"errors"
	"net"
	"net/netip"
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// An endpoint points at a broker's address within a reply.
type endpoint struct {
	nodeID int32
	host   *string
	port   *int32
}

// endpointsIn covers every routed API whose reply can send a client to a broker.
func endpointsIn(resp kmsg.Response) (found []endpoint) {
	add := func(nodeID int32, host *string, port *int32) {
		if nodeID >= 0 && *host != "" { // a failed lookup names nobody
			found = append(found, endpoint{nodeID, host, port})
		}
	}
	switch resp := resp.(type) {
	case *kmsg.MetadataResponse:
		for i, b := range resp.Brokers {
			add(b.NodeID, &resp.Brokers[i].Host, &resp.Brokers[i].Port)
		}
	case *kmsg.DescribeClusterResponse:
		for i, b := range resp.Brokers {
			add(b.NodeID, &resp.Brokers[i].Host, &resp.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		add(resp.NodeID, &resp.Host, &resp.Port)
		for i, c := range resp.Coordinators {
			add(c.NodeID, &resp.Coordinators[i].Host, &resp.Coordinators[i].Port)
		}
	case *kmsg.ProduceResponse: // new leaders (KIP-951)
		for i, b := range resp.Brokers {
			add(b.NodeID, &resp.Brokers[i].Host, &resp.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i, b := range resp.Brokers {
			add(b.NodeID, &resp.Brokers[i].Host, &resp.Brokers[i].Port)
		}
	}
	return found
}

// rewriteAddresses replaces each broker's address with that of its listener here.
func (p *Proxy) rewriteAddresses(client *handlers.Conn, resp kmsg.Response) error {
	const brokerEndpoints = 1
	described, ok := resp.(*kmsg.DescribeClusterResponse)
	if ok && described.EndpointType != brokerEndpoints && len(described.Brokers) > 0 {
		return errors.New("upstream described controllers (KIP-919), and the proxy leads only to brokers")
	}
	endpoints := endpointsIn(resp)
	if len(endpoints) == 0 {
		return nil
	}
	return p.listeners.redirect(endpoints, p.hostFor(client), p.options.Load().AdvertisedPort)
}

// hostFor prefers the name that the client asked for, since the certificate has to match it.
func (p *Proxy) hostFor(client *handlers.Conn) string {
	if host := p.options.Load().AdvertisedHost; host != "" {
		return host
	}
	if state := client.TLS(); state != nil && isHost(state.ServerName) {
		return state.ServerName
	}
	host, _, _ := net.SplitHostPort(client.LocalAddr().String())
	return host
}

var hostName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,253}$`)

func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || hostName.MatchString(text)
}
