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

// Dial connects to a node. It gives the proof whatever this node's own settings, as the other may have an
// authorizer, or may not ask for certificates yet.
func (k *link) Dial(ctx context.Context, addr string) (*client.Conn, error) {
	conn, err := k.Dialer.Dial(ctx, addr)
	if err != nil || k.SASL != nil || k.proofFor == nil {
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

// proofs tells the nodes from other clients, for the sake of ACLs and of stored quotas.
type proofs struct {
	node       *node
	authorizes bool
	claims     handlers.Local[claim]
}

// A claim is a connection's case for being a node's.
type claim struct {
	proof  []byte
	proven bool
	isOld  bool // it may be of a release that gives no proof
}

var errNoProof = errors.New("the client calls itself a node, and has not shown this broker's incarnation")

// check is middleware for the data plane. Where a node's client id gains something, it closes a connection
// that uses one without the proof. A node whose proof was out of date then dials again.
func (p *proofs) check(next handlers.Handler) handlers.Handler {
	return func(ctx context.Context, c *handlers.Call) error {
		if p.authorizes {
			p.claims.Of(c.Conn()).isOld = false
		}
		if strings.HasPrefix(c.ClientID(), nodeClientPrefix) && !p.accepts(c) {
			return errNoProof
		}
		return next(ctx, c)
	}
}

func (p *proofs) accepts(c *handlers.Call) bool {
	k, conn := &p.node.peers.Load().replication, c.Conn()
	if k.authenticates {
		return true // both rights and quotas go by its principal
	}
	isSpared := p.node.quotas.sparing.Load() && conn.Principal().Name == anonymous
	if !k.admits(conn) {
		return !isSpared
	}
	claim := p.claims.Of(conn)
	if req, ok := c.Request().(*kmsg.ApiVersionsRequest); ok { // which may come before this node has its metadata
		req.UnknownTags.Each(func(tag uint32, value []byte) {
			if tag == proofTag {
				claim.proof = append([]byte(nil), value...)
			}
		})
		return true
	}
	if claim.proven || !p.authorizes && !isSpared {
		return true
	}
	image := p.node.member.Image()
	self, registered := image.Broker(p.node.id)
	claim.proven = registered && subtle.ConstantTimeCompare(claim.proof, []byte(self.Incarnation)) == 1
	claim.isOld = claim.proof == nil && image.Level() < metadata.SecondLevel && c.Key() == kmsg.Fetch.Int16()
	return claim.proven || claim.isOld
}

// nodesFirst is an authorizer under which the cluster's own nodes need no ACL.
type nodesFirst struct {
	*proofs
	others acl.Authorizer
}

func (a nodesFirst) RightsOf(conn *handlers.Conn) acl.Rights {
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

// oldFollower keeps replication going during an upgrade. It is given only for Fetch.
type oldFollower struct{ acl.Rights }

func (f oldFollower) Allows(operation kmsg.ACLOperation, resource acl.Resource) bool {
	return operation == kmsg.ACLOperationClusterAction || f.Rights.Allows(operation, resource)
}
