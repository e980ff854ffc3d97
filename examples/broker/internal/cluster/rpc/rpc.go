// Package rpc carries the requests that nodes send each other on the control plane. They are
// ordinary Kafka frames under custom API keys, with JSON bodies.
package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/reactor/client"
)

// A Network is how a node reaches and recognises the others.
type Network struct {
	// ClusterID returns the node's cluster, or "" until it has joined one.
	ClusterID func() string
	// Directory is the id of its data directory, as Kafka's tools show it.
	Directory string
	// Level may be nil, for a node that stays at the first.
	Level Level
	// IsNode reports whether a connection acts for a node of the cluster.
	IsNode func(*handlers.Conn) bool
	// Dial connects to a control listener.
	Dial func(ctx context.Context, addr string) (*client.Conn, error)
}

// A Method is one API between nodes. Every method must be safe to repeat.
type Method[Req, Resp any] struct {
	Key int16
	// MaxBytes caps a request's frame.
	MaxBytes int
	// MaxObjects, if set, caps its JSON objects, each of which may decode to fifty times its size.
	MaxObjects int
}

type request[T any] struct {
	ClusterID string
	Levels    levels
	Directory string `json:",omitempty"` // of the node that it is for
	Body      T
}

type reply[T any] struct {
	Refused metadata.Refusal `json:",omitzero"`
	Try     []Peer           `json:",omitempty"`
	Body    T                `json:",omitzero"`
}

var errNotANode = reject.With(kerr.ClusterAuthorizationFailed, "only the principals in node.principals may use this API, on the first control listener")

// An Endpoint is a method as one node serves it.
type Endpoint struct {
	Key      int16
	maxBytes int
	// Answer turns a request's body into its reply's. An error closes the connection.
	Answer func(ctx context.Context, body []byte) ([]byte, error)
}

// Endpoint has serve answer the method.
func (m Method[Req, Resp]) Endpoint(n *Network, serve func(context.Context, *Req) (Resp, error)) Endpoint {
	answer := func(ctx context.Context, body []byte) ([]byte, error) {
		if m.MaxObjects > 0 && bytes.Count(body, []byte("{")) > m.MaxObjects {
			return nil, fmt.Errorf("a request between nodes has more than %d objects", m.MaxObjects)
		}
		var req request[Req]
		if err := json.Unmarshal(body, &req); err != nil {
			return nil, fmt.Errorf("malformed request between nodes: %w", err)
		}
		if own := n.ClusterID(); own != "" && req.ClusterID != "" && req.ClusterID != own {
			return refuse(reject.With(kerr.InconsistentClusterID, "the sender belongs to cluster %.64s and the receiver to cluster %s", req.ClusterID, own))
		}
		if err := n.checkAddressee(req.Directory); err != nil {
			return refuse(err)
		}
		if err := n.admit(req.Levels); err != nil {
			return refuse(err)
		}
		resp, err := serve(ctx, &req.Body)
		if err != nil {
			return refuse(err)
		}
		return json.Marshal(reply[Resp]{Body: resp})
	}
	return Endpoint{m.Key, m.MaxBytes, answer}
}

// Routes serves endpoints to other nodes. Decoding, serving and encoding all run off the worker.
func (n *Network) Routes(endpoints []Endpoint) (routes []handlers.Route) {
	for _, e := range endpoints {
		routes = append(routes, n.route(e))
	}
	return routes
}

func (n *Network) route(e Endpoint) handlers.Route {
	return handlers.Raw(protocol.API{Key: e.Key, MaxVersion: frameVersion(metadata.MaxLevel)}, func(ctx context.Context, c *handlers.Call) error {
		if !n.IsNode(c.Conn()) {
			refusal, err := refuse(errNotANode)
			c.Append(refusal)
			return err
		}
		body := c.Body()
		answer := func(ctx context.Context) ([]byte, error) { return e.Answer(ctx, body) }
		return handlers.Go(ctx, c, answer, func(_ context.Context, reply []byte, err error) error {
			c.Append(reply)
			return err
		}, handlers.Interruptible)
	}).MaxRequestBytes(e.maxBytes)
}

func refuse(err error) ([]byte, error) {
	answer := reply[struct{}]{Refused: metadata.RefusalOf(err)}
	if referral, ok := errors.AsType[*Referral](err); ok {
		answer.Try = referral.Try
	}
	return json.Marshal(answer)
}

// Call sends a request and waits for its reply. An error is a *reject.Error if the other node gave it.
func (m Method[Req, Resp]) Call(ctx context.Context, c *Client, req *Req) (Resp, error) {
	var answer reply[Resp]
	own := levels{Understood: metadata.MaxLevel, Reached: c.network.Reached()}
	body, err := json.Marshal(request[*Req]{ClusterID: c.network.ClusterID(), Levels: own, Directory: c.peer.Directory, Body: req})
	if err == nil {
		body, err = c.exchange(ctx, m.Key, frameVersion(own.Reached), body)
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	if err == nil {
		err = answer.Refused.Err()
	}
	if err != nil && answer.Try != nil {
		err = &Referral{Err: err, Try: answer.Try}
	}
	return answer.Body, err
}
