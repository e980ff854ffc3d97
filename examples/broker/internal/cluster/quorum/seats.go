package quorum

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"
)

const maxConfigurationBytes = 8 << 10

var (
	errBadSeats = errors.New("the list of voters is not valid")

	directoryPattern = regexp.MustCompile(`^([\w-]{22})?$`)
)

// A seat is a place in Raft's configuration.
//
// A founder's seat has only an id, so its address comes from the settings and can change with a restart.
// The first change of voters gives every seat its address and directory, and the log is the truth from then on.
type seat struct {
	Voter
	// Learner is set while the node is sent the log and has no vote.
	Learner bool `json:",omitempty"`
}

type seats []seat

func serverID(id int32) raft.ServerID { return raft.ServerID(strconv.Itoa(int(id))) }

// addressOf returns what Raft keeps as a seat's address, and never reads.
func addressOf(v Voter) raft.ServerAddress {
	if v.Addr == "" {
		return raft.ServerAddress(serverID(v.ID))
	}
	return raft.ServerAddress(fmt.Sprintf("%d@%s/%s", v.ID, v.Addr, v.Directory))
}

// voterAt is the inverse of addressOf.
func voterAt(address raft.ServerAddress) (v Voter, err error) {
	if text, directory, found := strings.Cut(string(address), "/"); found {
		v, err = parseVoter(text)
		v.Directory = directory
	} else {
		var id uint64
		id, err = strconv.ParseUint(text, 10, 31)
		v.ID = int32(id)
	}
	if err != nil || addressOf(v) != address || !directoryPattern.MatchString(v.Directory) {
		return Voter{}, errBadSeats
	}
	return v, nil
}

// CheckVoter refuses an id, an address or a directory that cannot be stored.
func CheckVoter(v Voter) error {
	if stored, err := voterAt(addressOf(v)); err != nil || stored != v {
		return errBadSeats
	}
	return nil
}

// foundingSeats are in the order of the first entry, which every founder must write alike.
func foundingSeats(voters []Voter) (all seats) {
	for _, v := range voters {
		all = append(all, seat{Voter: Voter{ID: v.ID}})
	}
	slices.SortFunc(all, func(a, b seat) int { return strings.Compare(string(serverID(a.ID)), string(serverID(b.ID))) })
	return all
}

func (all seats) configuration() (c raft.Configuration) {
	for _, s := range all {
		server := raft.Server{ID: serverID(s.ID), Address: addressOf(s.Voter)}
		if s.Learner {
			server.Suffrage = raft.Nonvoter
		}
		c.Servers = append(c.Servers, server)
	}
	return c
}

// seatsOf returns nil, and an error, for a configuration that no voter would make.
func seatsOf(c raft.Configuration) (all seats, _ error) {
	for _, server := range c.Servers {
		v, err := voterAt(server.Address)
		if err != nil {
			return nil, err
		}
		all = append(all, seat{Voter: v, Learner: server.Suffrage == raft.Nonvoter})
	}
	if all.check() != nil || !slices.Equal(all.configuration().Servers, c.Servers) {
		return nil, errBadSeats
	}
	return all, nil
}

func decodeSeats(encoded []byte) (all seats, err error) {
	if len(encoded) > maxConfigurationBytes {
		return nil, errBadSeats
	}
	defer func() {
		if recover() != nil { // which is how Raft says that it cannot read one
			all, err = nil, errBadSeats
		}
	}()
	c := raft.DecodeConfiguration(encoded)
	if !bytes.Equal(raft.EncodeConfiguration(c), encoded) {
		return nil, errBadSeats
	}
	return seatsOf(c)
}

func (all seats) check() error {
	if len(all) > maxVoters || all.voters() == nil {
		return errBadSeats
	}
	for i, s := range all {
		if _, repeated := all[:i].find(s.ID); repeated || CheckVoter(s.Voter) != nil || s.Learner && s.Addr == "" {
			return errBadSeats
		}
	}
	return nil
}

func (all seats) find(id int32) (seat, bool) {
	if i := slices.IndexFunc(all, func(s seat) bool { return s.ID == id }); i >= 0 {
		return all[i], true
	}
	return seat{}, false
}

func (all seats) voters() (voters []Voter) {
	for _, s := range all {
		if !s.Learner {
			voters = append(voters, s.Voter)
		}
	}
	return voters
}

// haveChanged reports whether these are no longer the founders' seats.
func (all seats) haveChanged() bool {
	return slices.ContainsFunc(all, func(s seat) bool { return s.Addr != "" })
}

// fit reports whether the seats can date from an index of a log that has reached last.
func (all seats) fit(index, last uint64) bool {
	return index >= 1 && index <= last && all.haveChanged() == (index > 1)
}

// areOnly reports whether the node is the one voter, and so needs nobody's vote.
func (all seats) areOnly(id int32) bool {
	voters := all.voters()
	return len(voters) == 1 && voters[0].ID == id
}

func (all seats) String() string {
	var ids []string
	for _, v := range all.voters() {
		ids = append(ids, string(serverID(v.ID)))
	}
	return "[" + strings.Join(ids, ",") + "]"
}
