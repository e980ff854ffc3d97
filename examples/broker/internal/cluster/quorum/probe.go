package quorum

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/raft"
)

// A finding is a node's standing, or why it gave none.
type finding struct {
	standing
	err error
}

func (f finding) canVote() bool { return f.err == nil && !f.Unsure }

// probe asks nodes how they stand at this moment, all at once. It tells them nothing.
func (o *Options) probe(ctx context.Context, nodes []Voter) map[Voter]finding {
	ctx, cancel := context.WithTimeout(ctx, 4*o.ElectionTimeout)
	defer cancel()
	var (
		mu       sync.Mutex
		asking   sync.WaitGroup
		findings = map[Voter]finding{}
	)
	for _, v := range nodes {
		asking.Go(func() {
			s, err := o.standingOf(ctx, v)
			mu.Lock()
			defer mu.Unlock()
			findings[v] = finding{s, err}
		})
	}
	asking.Wait()
	return findings
}

func (o *Options) standingOf(ctx context.Context, v Voter) (standing, error) {
	client := o.Network.ClientOf(v)
	defer client.Close()
	question := preVoteRequest{raft.RequestPreVoteRequest{RPCHeader: o.header(), Term: 1}, new(report)}
	resp, err := requestPreVote.Call(ctx, client, &question)
	switch {
	case err != nil:
		return standing{}, err
	case resp == nil || resp.Report == nil:
		return standing{}, errors.New("it runs an older release")
	}
	return resp.Report.Standing, resp.Report.check()
}

func (o *Options) header() raft.RPCHeader {
	self := []byte(serverID(o.NodeID))
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: self, Addr: self}
}
