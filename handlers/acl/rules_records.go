package acl

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/internal/refusal"
	"github.com/sluice/sluice/protocol/records"
)

// firstWithTopicIDs is the version from which Produce and Fetch name topics by id (KIP-516).
const firstWithTopicIDs = 13

// nameOf is for the topics of Produce and Fetch, which look at each without reflection before they refuse any.
func (r review) nameOf(name string, id [16]byte) (_ string, known bool) {
	if r.call.Version() < firstWithTopicIDs {
		return name, true
	}
	return r.Names(id)
}

func (r review) mayUse(operation kmsg.ACLOperation, name string, id [16]byte) bool {
	name, known := r.nameOf(name, id)
	return known && r.may(operation, Topic(name))
}

func produce(r review, req *kmsg.ProduceRequest) error {
	if isTransactional(req) {
		if req.TransactionID == nil {
			return r.refuse(kerr.TransactionalIDAuthorizationFailed)
		}
		if err := r.need(write, TransactionalID(*req.TransactionID)); err != nil {
			return err
		}
	}
	for i := range req.Topics {
		if t := &req.Topics[i]; !r.mayUse(write, t.Topic, t.TopicID) {
			return r.needOnTopics(write)
		}
	}
	return nil
}

func isTransactional(req *kmsg.ProduceRequest) bool {
	for i := range req.Topics {
		for _, p := range req.Topics[i].Partitions {
			for batch := range records.Batches(p.Records) {
				if batch.Transactional() {
					return true
				}
			}
		}
	}
	return false
}

func fetch(r review, req *kmsg.FetchRequest) error {
	if req.ReplicaID >= 0 || req.ReplicaState.ID >= 0 {
		return followerFetch(r, req)
	}
	if refusal.IsIncremental(req) {
		return incrementalFetch(r, req)
	}
	for i := range req.Topics {
		if t := &req.Topics[i]; !r.mayUse(read, t.Topic, t.TopicID) {
			return r.needOnTopics(read) // which opens no session
		}
	}
	return nil
}

func followerFetch(r review, req *kmsg.FetchRequest) error {
	switch {
	case r.decide(clusterAction, Cluster()) == nil:
		return nil
	case refusal.IsIncremental(req):
		return r.refuseAtTop(kerr.FetchSessionIDNotFound)
	default:
		return r.refuse(kerr.TopicAuthorizationFailed)
	}
}

// incrementalFetch reads topics that it does not name (KIP-227), so the reply is what must be checked.
func incrementalFetch(r review, req *kmsg.FetchRequest) error {
	if r.isRaw() {
		return r.refuse(kerr.FetchSessionIDNotFound)
	}
	for i := range req.Topics {
		// A session would show whether the topic exists, by its silence. The full fetch that follows does not.
		if name, known := r.nameOf(req.Topics[i].Topic, req.Topics[i].TopicID); known && !r.may(read, Topic(name)) {
			return r.refuseAtTop(kerr.FetchSessionIDNotFound)
		}
	}
	return amend(r, r.withholdRecords)
}

// withholdRecords deals with a right that was revoked while its topic was in a session.
func (r review) withholdRecords(resp *kmsg.FetchResponse) {
	for _, t := range resp.Topics {
		code := kerr.UnknownTopicID
		if name, known := r.nameOf(t.Topic, t.TopicID); known {
			code = r.decide(read, Topic(name))
		}
		if code == nil {
			continue
		}
		for i, p := range t.Partitions {
			refused := kmsg.NewFetchResponseTopicPartition()
			refused.Partition, refused.ErrorCode = p.Partition, code.Code
			refused.HighWatermark, refused.RecordBatches = -1, []byte{}
			t.Partitions[i] = refused
		}
	}
}

func offsetForLeaderEpoch(r review) error {
	if r.may(clusterAction, Cluster()) {
		return nil
	}
	return r.needOnTopics(describe)
}
