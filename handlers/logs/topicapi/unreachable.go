package topicapi

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const firstWithListenerNotFound = 6

// markUnreachable corrects what a reply says of replicas on nodes that it does not list, such as those that
// lack the client's listener. A client would otherwise be given a leader that it has no address for.
func markUnreachable(resp *kmsg.MetadataResponse) {
	isUnlisted := func(id int32) bool {
		_, listed := slices.BinarySearchFunc(resp.Brokers, id, func(b kmsg.MetadataResponseBroker, id int32) int {
			return cmp.Compare(b.NodeID, id)
		})
		return !listed
	}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			if slices.ContainsFunc(t.Partitions[i].Replicas, isUnlisted) {
				withoutNodes(&t.Partitions[i], resp.Version, isUnlisted)
			}
		}
	}
}

// withoutNodes copies the lists that it changes, for they may be the cluster's own.
func withoutNodes(p *kmsg.MetadataResponseTopicPartition, version int16, isUnlisted func(int32) bool) {
	p.OfflineReplicas = slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool {
		return !isUnlisted(id) && !slices.Contains(p.OfflineReplicas, id)
	})
	if p.Leader >= 0 && isUnlisted(p.Leader) {
		p.Leader, p.ErrorCode = -1, kerr.ListenerNotFound.Code
		if version < firstWithListenerNotFound {
			p.ErrorCode = kerr.LeaderNotAvailable.Code
		}
	}
	if version == 0 { // whose clients look up every replica among the brokers
		p.Replicas = slices.DeleteFunc(slices.Clone(p.Replicas), isUnlisted)
		p.ISR = slices.DeleteFunc(slices.Clone(p.ISR), isUnlisted)
		p.ErrorCode = cmp.Or(p.ErrorCode, kerr.ReplicaNotAvailable.Code)
	}
}
