package acl

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// An Authorizer decides what clients may do.
type Authorizer interface {
	// RightsOf is called before each request, concurrently for different connections, and must not block.
	RightsOf(conn *handlers.Conn) Rights
}

// Rights are what one client may do. They may be kept after their connection has closed, and used from
// any goroutine. Their methods must not block.
type Rights interface {
	// Allows reports whether the client may do this to the resource, which need not exist.
	Allows(operation kmsg.ACLOperation, resource Resource) bool

	// AllowsSome reports whether there could be a resource of this type for which Allows is true.
	// A producer needs that of topics to be given a producer id.
	AllowsSome(operation kmsg.ACLOperation, resourceType kmsg.ACLResourceType) bool
}

// A Resource is something that a client needs a right to use.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

// Topic returns the resource of a topic.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group returns the resource of a group.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// TransactionalID returns the resource of a transactional producer.
func TransactionalID(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

// Cluster returns the resource of the cluster itself.
func Cluster() Resource { return Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"} }

// Unlimited is the [Rights] of a super user, and of every client where there is no authorizer.
type Unlimited struct{}

// Allows returns true.
func (Unlimited) Allows(kmsg.ACLOperation, Resource) bool { return true }

// AllowsSome returns true.
func (Unlimited) AllowsSome(kmsg.ACLOperation, kmsg.ACLResourceType) bool { return true }

// current holds the rights that a connection had at its latest request.
var current handlers.Local[Rights]

// RightsOf returns the rights of a call's client, for a handler that finds resources which the request
// does not name. They are [Unlimited] where there is no authorizer. Behind more than one [Middleware], they are
// those of the one nearest to the handler.
func RightsOf(c *handlers.Call) Rights {
	if rights := *current.Of(c.Conn()); rights != nil {
		return rights
	}
	return Unlimited{}
}

// MayCreate reports whether the rights allow a topic to be created, by its name or on the whole cluster.
func MayCreate(rights Rights, topic string) bool {
	return rights.Allows(create, Cluster()) || rights.Allows(create, Topic(topic))
}

// Kafka's operations, by shorter names.
const (
	all             = kmsg.ACLOperationAll
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	clusterAction   = kmsg.ACLOperationClusterAction
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	idempotentWrite = kmsg.ACLOperationIdempotentWrite

	twoPhaseCommit kmsg.ACLOperation = 15 // KIP-939
)

var operationsOn = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	kmsg.ACLResourceTypeTopic:           {read, write, create, remove, alter, describe, describeConfigs, alterConfigs},
	kmsg.ACLResourceTypeGroup:           {read, remove, describe, describeConfigs, alterConfigs},
	kmsg.ACLResourceTypeTransactionalId: {write, describe, twoPhaseCommit},
	kmsg.ACLResourceTypeCluster: {
		create, alter, describe, clusterAction, describeConfigs, alterConfigs, idempotentWrite,
	},
}

// Operations returns a response's field of authorized operations (KIP-430), which has a bit for each
// that the rights allow on the resource. It is 0 for a resource that they do not allow to be described.
func Operations(rights Rights, resource Resource) (bits int32) {
	if !rights.Allows(describe, resource) {
		return 0
	}
	for _, operation := range operationsOn[resource.Type] {
		if rights.Allows(operation, resource) {
			bits |= 1 << operation
		}
	}
	return bits
}
