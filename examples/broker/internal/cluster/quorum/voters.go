package quorum

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
)

const (
	maxVoters    = 9
	maxHostBytes = 255
)

// A Voter is a node that may become the controller, and the address of its control listener.
type Voter = rpc.Peer

// ParseVoters reads a list such as "1@host:9093,2@host:9094". An empty list has no voters.
func ParseVoters(list string) (voters []Voter, err error) {
	if list == "" {
		return nil, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		v, err := parseVoter(strings.TrimSpace(item))
		switch {
		case err != nil:
			return nil, fmt.Errorf("has %.100q, which must be ID@HOST:PORT", item)
		case slices.ContainsFunc(voters, func(other Voter) bool { return other.ID == v.ID || other.Addr == v.Addr }):
			return nil, fmt.Errorf("repeats the id or the address of %.100q", item)
		case len(voters) == maxVoters:
			return nil, fmt.Errorf("may list at most %d voters", maxVoters)
		}
		voters = append(voters, v)
	}
	return voters, nil
}

func parseVoter(text string) (Voter, error) {
	idText, addr, _ := strings.Cut(text, "@")
	id, idErr := strconv.ParseUint(idText, 10, 31)
	host, portText, _ := net.SplitHostPort(addr)
	if port, err := strconv.ParseUint(portText, 10, 16); err != nil || port == 0 || host == "" || len(host) > maxHostBytes {
		return Voter{}, errors.New("no address")
	}
	return Voter{ID: int32(id), Addr: addr}, idErr
}
