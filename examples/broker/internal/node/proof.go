package node

import (
	"context"
	"crypto/subtle"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/reactor/client"
)

// Where the listener between brokers does not authenticate, nodes are as anonymous as any client. So a node
// proves what it is by telling a broker that broker's own incarnation: 128 random bits, which only the control
// plane gives out. They travel in this tagged field of ApiVersions, which older releases skip.
const proofTag = 10000

// Dial connects to a node. It gives the proof even if this node has no authorizer, as the other may have.
func (k *link) Dial(ctx context.Context, addr string) (*client.Conn, error) {
	conn, err := k.Dialer.Dial(ctx, addr)
	if err != nil || k.authenticates || k.proofFor == nil {
		return conn, err
	}
	req := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "sluice-node", ClientSoftwareVersion: "unknown"}
	req.UnknownTags.Set(proofTag, []byte(k.proofFor(addr)))
	if _, err := conn.Request(ctx, req); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (n *node) proofFor(replicaAddr string) (proof string) {
	var newest int64 // a broker that has gone may have had the same address
	for _, b := range n.member.Image().Brokers() {
		if b.ReplicaAddr == replicaAddr && b.Epoch >= newest {
			proof, newest = b.Incarnation, b.Epoch
		}
	}
	return proof
}

// nodesFirst is an authorizer under which the cluster's own nodes need no ACL.
type nodesFirst struct {
	node   *node
	others acl.Authorizer
	claims handlers.Local[claim]
}

// A claim is a connection's case for being a node's.
type claim struct {
	proof  []byte
	proven bool
	isOld  bool // it may be of a release that gives no proof
}

func (a *nodesFirst) RightsOf(conn *handlers.Conn) acl.Rights {
	peers, claim := a.node.peers.Load(), a.claims.Of(conn)
	vouchesFor := func(k *link) bool { return k.authenticates && k.admits(conn) }
	switch {
	case claim.proven || vouchesFor(&peers.replication) || vouchesFor(&peers.control):
		return acl.Unlimited{}
	case claim.isOld:
		return oldFollower{a.others.RightsOf(conn)}
	default:
		return a.others.RightsOf(conn)
	}
}

var errNoProof = errors.New("the client calls itself a node, and has not shown this broker's incarnation")

// takeProof is middleware for the data plane. It closes the connection of a node whose proof is out of date,
// which then dials again.
func (a *nodesFirst) takeProof(next handlers.Handler) handlers.Handler {
	return func(ctx context.Context, c *handlers.Call) error {
		k, conn := &a.node.peers.Load().replication, c.Conn()
		if !strings.HasPrefix(c.ClientID(), nodeClientPrefix) || k.authenticates || !k.admits(conn) {
			a.claims.Of(conn).isOld = false
			return next(ctx, c)
		}
		claim := a.claims.Of(conn)
		if req, ok := c.Request().(*kmsg.ApiVersionsRequest); ok { // which may come before this node has its metadata
			req.UnknownTags.Each(func(tag uint32, value []byte) {
				if tag == proofTag {
					claim.proof = append([]byte(nil), value...)
				}
			})
			return next(ctx, c)
		}
		image := a.node.member.Image()
		self, registered := image.Broker(a.node.id)
		claim.proven = claim.proven || registered && subtle.ConstantTimeCompare(claim.proof, []byte(self.Incarnation)) == 1
		claim.isOld = claim.proof == nil && image.Level() < metadata.SecondLevel && c.Key() == kmsg.Fetch.Int16()
		if !claim.proven && !claim.isOld {
			return errNoProof
		}
		return next(ctx, c)
	}
}

// oldFollower keeps replication going during an upgrade. It is given only for Fetch.
type oldFollower struct{ acl.Rights }

func (f oldFollower) Allows(operation kmsg.ACLOperation, resource acl.Resource) bool {
	return operation == kmsg.ACLOperationClusterAction || f.Rights.Allows(operation, resource)
}
