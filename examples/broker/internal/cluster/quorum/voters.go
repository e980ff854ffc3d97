package quorum

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"
)

const maxVoters = 9

// A Voter is a node that may become the controller, and the address of its control listener.
type Voter struct {
	ID   int32
	Addr string
}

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
	if port, err := strconv.ParseUint(portText, 10, 16); err != nil || port == 0 || host == "" {
		return Voter{}, errors.New("no address")
	}
	return Voter{ID: int32(id), Addr: addr}, idErr
}

// Raft knows a voter only by its id, which also serves as its address. The real addresses are then
// not in the log, and can change with a restart.
func serverID(id int32) raft.ServerID { return raft.ServerID(strconv.Itoa(int(id))) }

func configurationOf(voters []Voter) (c raft.Configuration) {
	for _, v := range voters {
		c.Servers = append(c.Servers, raft.Server{ID: serverID(v.ID), Address: raft.ServerAddress(serverID(v.ID))})
	}
	slices.SortFunc(c.Servers, func(a, b raft.Server) int { return strings.Compare(string(a.ID), string(b.ID)) })
	return c
}

func listIDs(c raft.Configuration) string {
	var ids []string
	for _, s := range c.Servers {
		ids = append(ids, string(s.ID))
	}
	return strings.Join(ids, ",")
}
