package api

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// controllers returns the voters, and which of them leads if that can be learnt in time.
func (c *call) controllers(ctx context.Context) (voters []topicapi.Node, leader int32) {
	leader = -1
	if _, err := c.sync(ctx); err == nil {
		leader = c.Member.ControllerID()
	}
	for _, v := range c.Member.Voters() {
		at := endpointOf(v.Addr)
		voters = append(voters, topicapi.Node{NodeID: v.ID, Host: at.Host, Port: at.Port})
	}
	return voters, leader
}

func endpointOf(addr string) metadata.Endpoint {
	host, portText, _ := net.SplitHostPort(addr)
	port, _ := strconv.ParseInt(portText, 10, 32)
	return metadata.Endpoint{Host: host, Port: int32(port)}
}

// reachable lists the brokers at their listeners of the same name as the one that the client used.
// On the control plane, a node that is only a controller lists itself too.
func (c *call) reachable(image *metadata.Image, withFenced bool) (nodes []topicapi.Node, _ error) {
	add := func(id int32, at metadata.Endpoint, rack string, fenced bool) {
		node := topicapi.Node{NodeID: id, Host: at.Host, Port: at.Port, IsFenced: fenced}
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
	slices.SortFunc(nodes, func(a, b topicapi.Node) int { return cmp.Compare(a.NodeID, b.NodeID) })
	return nodes, nil
}

func (c *call) ownEndpoint() (metadata.Endpoint, error) {
	host, port := c.Advertised(c.listener)
	at, err := topicapi.Reachable(topicapi.Node{Host: host, Port: port}, c.localAddr)
	return metadata.Endpoint{Host: at.Host, Port: at.Port}, err
}

// administrator is the node that clients are told is the controller. Any will do, as all forward.
func (c *call) administrator(nodes []topicapi.Node) int32 {
	if c.IsBroker || c.control {
		return c.NodeID
	}
	if i := slices.IndexFunc(nodes, func(n topicapi.Node) bool { return !n.IsFenced }); i >= 0 {
		return nodes[i].NodeID
	}
	return -1
}
