package quorum

import (
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
)

// A lane is a connection to each voter. Replies leave a connection in order, so heartbeats and
// votes have their own and never wait for a write of entries.
type lane int

const (
	logLane lane = iota
	heartbeatLane
	voteLane
	surveyLane
	lanes
)

// A remote is another voter at one address, as this one knows it.
type remote struct {
	Voter
	clients [lanes]*rpc.Client
	stoodAt atomic.Pointer[position] // the end of its log when it last asked for votes
	loyalty atomic.Pointer[loyalty]
	match   atomic.Pointer[match]
	hurry   chan struct{} // ends the wait of a heartbeat

	surveyed bool // under the transport's mu
	dropped  atomic.Bool
}

func (p *remote) close() {
	for _, c := range p.clients {
		c.Close()
	}
}

// remoteAt is for Raft's calls, which name a seat by its address.
func (t *transport) remoteAt(address raft.ServerAddress) *remote {
	v, _ := voterAt(address) // it was checked before it was stored
	return t.remote(v)
}

func (t *transport) remote(v Voter) *remote {
	v = t.locate(v)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.remoteLocked(v)
}

func (t *transport) remoteLocked(v Voter) *remote {
	p := t.remotes[v]
	if p == nil {
		p = &remote{Voter: v, hurry: make(chan struct{}, 1)}
		for on := range lanes {
			p.clients[on] = t.options.Network.ClientOf(v)
		}
		t.remotes[v] = p
	}
	return p
}

// contact returns a node that this voter keeps in touch with, or nil. It listens to no other.
func (t *transport) contact(id raft.ServerID) *remote {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.remotes {
		if p.surveyed && serverID(p.ID) == id {
			return p
		}
	}
	return nil
}

// regroup follows anything that may have changed who the voters are.
func (t *transport) regroup() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return
	}
	t.retime()
	contacts := t.guard.contacts(t.standing())
	for v, p := range t.remotes {
		if !slices.Contains(contacts, v) {
			delete(t.remotes, v)
			p.dropped.Store(true)
			t.running.Go(p.close) // after any call in progress, which may be the news of its removal
		}
	}
	for _, v := range contacts {
		if p := t.remoteLocked(v); !p.surveyed {
			p.surveyed = true
			t.startSurveyOf(p)
		}
	}
}
