package rpc

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// A Peer is a node, and the address of its control listener.
type Peer struct {
	ID   int32
	Addr string `json:",omitempty"`
	// Directory, if set, is the id of its data directory. A node that has another refuses what is sent to this one.
	Directory string `json:",omitempty"`
}

// A Referral is a refusal that names other nodes to try.
type Referral struct {
	Err error
	Try []Peer
}

func (r *Referral) Error() string { return r.Err.Error() }

func (r *Referral) Unwrap() error { return r.Err }

func (n *Network) checkAddressee(directory string) error {
	if directory != "" && directory != n.Directory {
		return reject.With(kerr.InvalidVoterKey,
			"the request is for the directory %.32s and the node at this address has %s", directory, n.Directory)
	}
	return nil
}
