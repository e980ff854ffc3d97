package api

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
)

// The endpoint types of KIP-919.
const brokerEndpoints, controllerEndpoints = 1, 2

func describeCluster(ctx context.Context, c *call, req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) error {
	image := c.Member.Image()
	nodes, err := c.reachable(image, req.IncludeFencedBrokers)
	if err != nil {
		return err
	}
	resp.ClusterID, resp.EndpointType = image.ClusterID, req.EndpointType
	switch req.EndpointType {
	case brokerEndpoints:
		resp.Brokers, resp.ControllerID = nodes, c.administrator(nodes)
	case controllerEndpoints:
		ctx, cancel := context.WithTimeout(ctx, readWait)
		defer cancel()
		if _, err := c.sync(ctx); err == nil {
			resp.ControllerID = c.Member.ControllerID()
		}
		for _, v := range c.Voters {
			host, portText, _ := net.SplitHostPort(v.Addr)
			port, _ := strconv.ParseInt(portText, 10, 32)
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: v.ID, Host: host, Port: int32(port)})
		}
	default:
		resp.ErrorCode, resp.ErrorMessage = kerr.UnsupportedEndpointType.Code, new("the endpoint type must be 1 (brokers) or 2 (controllers)")
	}
	return nil
}

// reachable lists the brokers at their listeners of the same name as the one that the client used.
// On the control plane, a node that is only a controller lists itself too.
func (c *call) reachable(image *metadata.Image, withFenced bool) (nodes []kmsg.DescribeClusterResponseBroker, _ error) {
	add := func(id int32, at metadata.Endpoint, rack string, fenced bool) {
		node := kmsg.DescribeClusterResponseBroker{NodeID: id, Host: at.Host, Port: at.Port, IsFenced: fenced}
		if rack != "" {
			node.Rack = &rack
		}
		nodes = append(nodes, node)
	}
	for _, b := range image.Brokers() {
		if at, listens := b.Endpoints[c.listener]; listens && b.ID != c.NodeID && (withFenced || !b.Fenced) {
			add(b.ID, at, b.Rack, b.Fenced)
		}
	}
	if c.IsBroker || c.control {
		at, err := c.ownEndpoint()
		if err != nil {
			return nil, err
		}
		self, _ := image.Broker(c.NodeID)
		add(c.NodeID, at, c.Rack, self.Fenced)
	}
	slices.SortFunc(nodes, func(a, b kmsg.DescribeClusterResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) })
	return nodes, nil
}

// ownEndpoint is, unless told otherwise, the address that this connection arrived at. So a wildcard
// listener names an address that this client is known to reach.
func (c *call) ownEndpoint() (metadata.Endpoint, error) {
	addr, err := netip.ParseAddrPort(c.localAddr.String())
	if err != nil {
		return metadata.Endpoint{}, fmt.Errorf("the listener has no address to advertise: %w", err)
	}
	host, port := c.Advertised(c.listener)
	return metadata.Endpoint{Host: cmp.Or(host, addr.Addr().Unmap().String()), Port: cmp.Or(port, int32(addr.Port()))}, nil
}

// administrator is the node that clients are told is the controller. Any will do, as all forward.
func (c *call) administrator(nodes []kmsg.DescribeClusterResponseBroker) int32 {
	if c.IsBroker || c.control {
		return c.NodeID
	}
	if i := slices.IndexFunc(nodes, func(n kmsg.DescribeClusterResponseBroker) bool { return !n.IsFenced }); i >= 0 {
		return nodes[i].NodeID
	}
	return -1
}
