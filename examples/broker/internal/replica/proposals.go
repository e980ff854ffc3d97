package replica

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

const (
	maxProposalsPerCall = 1000
	controllerTimeout   = 5 * time.Second
	proposalBackoff     = 100 * time.Millisecond

	nobody = -1
)

// A proposal is a change to the ISR that a leader has asked for. Until its outcome is known, the
// high watermark waits for the members of both the old ISR and the new. So a leader that is cut
// off from the controller cannot commit anything that its successor lacks.
type proposal struct {
	partitionEpoch int32 // that it would replace
	isr            []int32
	joiner         int32 // the member that it adds, or nobody
	joinerEpoch    int64 // of the process that caught up
}

type proposalQueue struct {
	mu      sync.Mutex
	waiting []queuedProposal
	added   signal
}

type queuedProposal struct {
	partition *Partition
	proposal  *proposal // guarded by the partition's mu
}

func (q *proposalQueue) add(entry queuedProposal) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, entry)
	q.added.raise()
}

func (q *proposalQueue) take() []queuedProposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.waiting), maxProposalsPerCall)
	taken := q.waiting[:n:n]
	if q.waiting = q.waiting[n:]; len(q.waiting) > 0 {
		q.added.raise()
	}
	return taken
}

// propose needs mu. A leader has one proposal at a time; what it passes over comes up again.
func (p *Partition) propose(isr []int32, joiner int32) {
	if p.lead.proposal != nil {
		return
	}
	p.lead.proposal = &proposal{partitionEpoch: p.state.PartitionEpoch, isr: isr, joiner: joiner}
	if joiner != nobody {
		p.lead.proposal.joinerEpoch = p.lead.followers[joiner].brokerEpoch
	}
	p.m.proposals.add(queuedProposal{p, p.lead.proposal})
}

func (m *Manager) sendProposals() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.proposals.added:
		}
		if again := m.send(m.proposals.take()); len(again) > 0 {
			pause(m.ctx, proposalBackoff, nil)
			for _, entry := range again {
				m.proposals.add(entry)
			}
		}
	}
}

// send returns the proposals that must be sent again.
func (m *Manager) send(entries []queuedProposal) (again []queuedProposal) {
	var sent []queuedProposal
	var changes []metadata.ISRChange
	for _, entry := range entries {
		if change, ok := entry.partition.describe(entry.proposal); ok {
			sent, changes = append(sent, entry), append(changes, change)
		}
	}
	if len(sent) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(m.ctx, controllerTimeout)
	defer cancel()
	results, err := m.opts.Controller.AlterISR(ctx, changes)
	if err == nil && len(results) != len(changes) {
		err = fmt.Errorf("%d changes got %d results", len(changes), len(results))
	}
	if err != nil && m.ctx.Err() == nil {
		m.complain("cannot propose changes to in-sync replicas", slog.Any("error", err))
	}
	for i, entry := range sent {
		result := metadata.ISRResult{ErrorCode: kerr.RequestTimedOut.Code}
		if err == nil {
			result = results[i]
		}
		if !entry.partition.conclude(entry.proposal, result) {
			again = append(again, entry)
		} else if result.ErrorCode == 0 {
			m.opts.Logger.Info("changed the in-sync replicas", "partition", entry.partition.String(), "isr", result.Partition.ISR)
		}
	}
	return again
}

// describe fails if events have overtaken the proposal.
func (p *Partition) describe(asked *proposal) (_ metadata.ISRChange, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil || p.lead.proposal != asked {
		return metadata.ISRChange{}, false
	}
	epochs := make([]int64, len(asked.isr))
	for i, id := range asked.isr {
		b, _ := p.m.image.Load().Broker(id)
		if epochs[i] = b.Epoch; id == asked.joiner {
			epochs[i] = asked.joinerEpoch
		}
	}
	return metadata.ISRChange{
		TopicID: p.topicID, Partition: p.index, LeaderEpoch: p.state.LeaderEpoch, PartitionEpoch: asked.partitionEpoch,
		ISR: asked.isr, BrokerEpochs: epochs,
	}, true
}

// conclude acts on the controller's answer, and reports whether there is no need to ask again.
func (p *Partition) conclude(asked *proposal, result metadata.ISRResult) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil || p.lead.proposal != asked {
		return true
	}
	switch result.ErrorCode {
	case 0:
		// A change of leader is left to Apply, whose image will also end the proposal.
		if next := result.Partition; next.LeaderEpoch == p.state.LeaderEpoch && next.Leader == p.state.Leader {
			p.state, p.lead.proposal = next, nil
			p.stateChanged()
		}
		return true
	case kerr.FencedLeaderEpoch.Code, kerr.InvalidUpdateVersion.Code:
		// The partition has moved on, perhaps by an earlier attempt at this very proposal. Only the
		// next image can say, so the proposal stands until then.
		return true
	case kerr.IneligibleReplica.Code, kerr.InvalidRequest.Code:
		// An earlier attempt that went unanswered could still arrive, and be accepted. Proposing no
		// change raises the partition epoch, which rules that out.
		asked.isr = slices.Clone(p.state.ISR)
	}
	return false
}
