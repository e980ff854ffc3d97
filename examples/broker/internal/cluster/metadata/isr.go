package metadata

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// An ISRProposal is a leader's request to change the ISRs of its partitions.
type ISRProposal struct {
	Leader  BrokerRef
	Changes []ISRChange
}

// An ISRChange gives the epochs that the leader knows, and the ISR that it wants.
type ISRChange struct {
	TopicID                                [16]byte
	Partition, LeaderEpoch, PartitionEpoch int32
	ISR                                    []int32
	// BrokerEpochs has, for each member of ISR, the epoch that it fetched with. Only those of new
	// members are checked, so that a process is not admitted for what its predecessor had copied.
	BrokerEpochs []int64
}

// An ISRResult holds the partition as it now is, whether or not the change was made. A change that
// completes a reassignment can leave it with other replicas and another leader.
type ISRResult struct {
	ErrorCode int16
	Partition Partition
}

func (d *draft) alterISRs(proposal *ISRProposal) ([]ISRResult, error) {
	if _, err := d.Registration(proposal.Leader); err != nil {
		return nil, err
	}
	results := make([]ISRResult, len(proposal.Changes))
	for i, change := range proposal.Changes {
		t, p, err := d.partition(change.TopicID, change.Partition)
		if err != nil {
			results[i] = ISRResult{ErrorCode: kerr.UnknownTopicID.Code, Partition: Partition{Leader: NoLeader}}
			continue
		}
		if refusal := d.checkISR(p, proposal.Leader.ID, change); refusal != nil {
			results[i].ErrorCode = refusal.Code
		} else {
			// The epoch rises even if the ISR is the same, which fences a proposal whose fate is unknown.
			p = p.succeededBy(d.settled(p.withISR(change.ISR), d.rulesFor(t)))
			d.edit(t).Partitions[change.Partition] = p
		}
		results[i].Partition = p
	}
	return results, nil
}

func (m *Image) checkISR(p Partition, from int32, change ISRChange) *kerr.Error {
	switch {
	case change.LeaderEpoch != p.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case change.PartitionEpoch != p.PartitionEpoch:
		return kerr.InvalidUpdateVersion
	case from != p.Leader || !slices.Contains(change.ISR, from) || len(change.BrokerEpochs) != len(change.ISR):
		return kerr.InvalidRequest
	}
	for i, id := range change.ISR {
		switch {
		case !slices.Contains(p.Replicas, id) || slices.Contains(change.ISR[:i], id):
			return kerr.InvalidRequest
		case p.inSync(id):
		case !m.active(id) || m.brokers[id].Epoch != change.BrokerEpochs[i]:
			return kerr.IneligibleReplica
		}
	}
	return nil
}
