package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strconv"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/planes/settings"
)

const maxSeeds = 32

// leads are all that a node knows, when it starts, of where its cluster's voters are.
type leads struct {
	given []quorum.Voter // by the settings; the node itself if they name no other
	seeds []string
	known quorum.Roster // from the directory
}

// leadsIn reads the settings. Bootstrap servers that name only the node itself are Kafka's way to run alone.
func leadsIn(flags *Flags, s *settings.Settings) leads {
	l := leads{given: givenVoters(s), seeds: listed(s.Get(bootstrapName), ",")}
	if len(l.seeds) == 1 && !isOnlyBroker(s) && isOwnController(flags, s, l.seeds[0]) {
		l.seeds = nil
	}
	if l.given != nil { // the seeds then only help, and an earlier release ignored them
		l.seeds = slices.DeleteFunc(l.seeds, func(addr string) bool { return checkSeed(addr) != nil })
	} else if l.seeds == nil {
		l.given = []quorum.Voter{{ID: number(s, nodeIDName)}}
	}
	return l
}

func checkSeed(addr string) error { return quorum.CheckVoter(quorum.Voter{Addr: addr}) }

func (l leads) check() error {
	if len(l.seeds) > maxSeeds {
		return fmt.Errorf("%s may list at most %d addresses", bootstrapName, maxSeeds)
	}
	for _, addr := range l.seeds {
		if checkSeed(addr) != nil {
			return fmt.Errorf("%s has %.100q, which must be HOST:PORT", bootstrapName, addr)
		}
	}
	return nil
}

// recallVoters adds what the last process had heard. While the voters are still the founders, a list in the
// settings has the last word.
func (n *node) recallVoters() error {
	known, err := durable.ReadJSON[quorum.Roster](n.dir.VotersPath())
	switch {
	case errors.Is(err, durable.ErrDamaged):
		n.logger.Warn("going by the settings to find the voters", "error", err)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case known.Changed || n.leads.given == nil:
		n.leads.known = known
	}
	return nil
}

func (n *node) rememberVoters(roster quorum.Roster) error {
	s := n.settings.Load()
	hasOthers := slices.ContainsFunc(roster.Voters, func(v quorum.Voter) bool { return v.ID != n.id })
	if roster.Changed && hasOthers && includes(n.leads.given, n.id) && enabled(s, foundingName) {
		n.logger.Warn("the voters have changed, and with an empty directory this node could found another cluster; " +
			"set " + bootstrapName + " to the voters' addresses, and remove " + votersName)
	}
	return n.dir.SaveVoters(durable.Encode(roster))
}

// canVote reports whether the node has the controller's role. It need not be one of the voters.
func (n *node) canVote(s *settings.Settings) bool {
	if roles := listed(s.Get(rolesName), ","); roles != nil {
		return slices.Contains(roles, controllerRole)
	}
	return n.leads.given == nil || includes(n.leads.given, n.id) || includes(n.leads.known.Voters, n.id)
}

func includes(voters []quorum.Voter, id int32) bool {
	return slices.ContainsFunc(voters, func(v quorum.Voter) bool { return v.ID == id })
}

// controlAddr is where the others reach this node while it is the only voter, or "" until it listens.
func (n *node) controlAddr() string {
	var at metadata.Endpoint
	if bound := n.controlBound.Load(); bound != nil {
		at = metadata.Endpoint{Host: n.hostFor(bound.AddrPort().Addr()), Port: int32(bound.Port)}
	}
	for _, v := range n.leads.given {
		if host, portText, err := net.SplitHostPort(v.Addr); v.ID == n.id && err == nil {
			port, _ := strconv.ParseInt(portText, 10, 32)
			at = metadata.Endpoint{Host: host, Port: int32(port)}
		}
	}
	host, port := n.settings.Load().Advertised(n.peers.Load().control.listener)
	if at = (metadata.Endpoint{Host: cmp.Or(host, at.Host), Port: cmp.Or(port, at.Port)}); at.Host == "" || at.Port == 0 {
		return ""
	}
	return at.String()
}
