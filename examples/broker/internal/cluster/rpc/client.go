package rpc

import (
	"context"
	"net"

	"github.com/sluice/sluice/reactor/client"
)

// A Client is one connection to one node, dialled when needed. Concurrent calls take turns.
type Client struct {
	network *Network
	peer    Peer
	// idle holds the connection, or nil for none, between calls. Close closes it.
	idle chan *client.Conn
}

// Client returns a client for the control listener at addr.
func (n *Network) Client(addr string) *Client { return n.ClientOf(Peer{Addr: addr}) }

// ClientOf returns a client for one node.
func (n *Network) ClientOf(peer Peer) *Client {
	c := &Client{network: n, peer: peer, idle: make(chan *client.Conn, 1)}
	c.idle <- nil
	return c
}

func (c *Client) exchange(ctx context.Context, key, version int16, body []byte) (answer []byte, err error) {
	var (
		conn *client.Conn
		open bool
	)
	select {
	case conn, open = <-c.idle:
		if !open {
			return nil, net.ErrClosed
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() {
		if err != nil {
			conn = nil // it has closed itself
		}
		c.idle <- conn
	}()
	if conn != nil {
		// A failure here may only mean that the node has restarted since the last call.
		if answer, err = conn.Raw(ctx, key, version, body); err == nil || ctx.Err() != nil {
			return answer, err
		}
	}
	if conn, err = c.network.Dial(ctx, c.peer.Addr); err != nil {
		return nil, err
	}
	return conn.Raw(ctx, key, version, body)
}

// Close waits for a call in progress, and makes later ones fail.
func (c *Client) Close() {
	conn, open := <-c.idle
	if conn != nil {
		conn.Close()
	}
	if open {
		close(c.idle)
	}
}
