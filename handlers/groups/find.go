package groups

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/internal/shards"
)

// OffsetsTopic is Kafka's name for the topic whose partitions are the shards' journals.
const OffsetsTopic = "__consumer_offsets"

const (
	groupCoordinator, transactionCoordinator = 0, 1

	firstBatchedFind = 4 // KIP-699

	noTransactions    = "transactions are not supported by this broker, or not until every node has been upgraded"
	noSuchCoordinator = "share groups are not supported by this broker"
)

// ShardOf returns the shard that holds a group. It is Kafka's choice of a partition of [OffsetsTopic],
// made from Java's hash of the id, so tools that compute it agree.
func ShardOf(group string, shardCount int) int32 { return shards.IndexOf(group, shardCount) }

// A Node is a server, at the address where the client that asked can reach it.
type Node struct {
	ID   int32
	Host string
	Port int32
}

// A Locator returns the node that leads the shard of a group, or of a transactional id. If it fails, the client is
// given the error's text and told to try again.
type Locator func(key string) (Node, error)

// Find answers FindCoordinator in versions 0 to 6. Software is the client's name, from Conn.Software. A server that
// has no transactions passes nil for them. An error means that the request is too large to answer.
func Find(req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse, software string,
	groups, transactions Locator,
) error {
	if err := checkEntries(len(req.CoordinatorKeys)); err != nil {
		return err
	}
	locate, lacking := Locator(nil), noSuchCoordinator
	switch req.CoordinatorType {
	case groupCoordinator:
		locate = groups
	case transactionCoordinator:
		locate, lacking = transactions, noTransactions
	}
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		if locate == nil {
			return notFound(key, unsupportedFor(software), lacking)
		}
		node, err := locate(key)
		if err != nil {
			return notFound(key, kerr.CoordinatorNotAvailable, err.Error())
		}
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: node.ID, Host: node.Host, Port: node.Port}
	}
	if req.Version < firstBatchedFind {
		only := find(req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage = only.ErrorCode, only.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = only.NodeID, only.Host, only.Port
		return nil
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, find(key))
	}
	return nil
}

func notFound(key string, code *kerr.Error, reason string) kmsg.FindCoordinatorResponseCoordinator {
	return kmsg.FindCoordinatorResponseCoordinator{
		Key: key, NodeID: -1, Port: -1, ErrorCode: code.Code, ErrorMessage: &reason,
	}
}

// unsupportedFor returns a code that makes a client give up, where COORDINATOR_NOT_AVAILABLE would
// have it retry for ever.
func unsupportedFor(software string) *kerr.Error {
	if strings.Contains(software, "rdkafka") || strings.HasPrefix(software, "confluent-kafka") {
		return kerr.TransactionalIDAuthorizationFailed // librdkafka retries every other, and shows this one's message
	}
	return kerr.UnsupportedVersion
}
