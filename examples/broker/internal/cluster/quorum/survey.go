package quorum

import (
	"errors"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/cluster/beat"
)

// A report is what two voters tell each other, about once an election timeout. It travels in a
// pre-vote for term 1, which a release that knows nothing of reports turns down with no ill effect.
type report struct {
	Standing standing
	// Seen is the most progress that the sender has seen the receiver make.
	Seen position
}

func (r *report) check() error {
	s := r.Standing
	if max(s.Term, s.Last.Term, s.Last.Index, r.Seen.Term, r.Seen.Index, s.Generation) > maxCount {
		return errOutOfRange
	}
	if s.Seats != nil {
		return s.Seats.check()
	}
	return nil
}

type preVoteRequest struct {
	raft.RequestPreVoteRequest
	Report *report `json:",omitempty"`
}

type preVoteResponse struct {
	raft.RequestPreVoteResponse
	Report *report `json:",omitempty"`
}

func (t *transport) standing() standing {
	term := t.disk.savedTerm()
	stats := t.raft.Load().Stats() // Raft has no other way to the term of its last entry
	read := func(name string) uint64 {
		n, _ := strconv.ParseUint(stats[name], 10, 64)
		return n
	}
	last := position{read("last_log_term"), read("last_log_index")}
	if index := read("last_snapshot_index"); index > last.Index {
		last = position{read("last_snapshot_term"), index}
	}
	return t.guard.complete(standing{Term: term, Last: last, Seats: t.seats(), Leads: stats["state"] == raft.Leader.String()})
}

// startSurvey follows the start of Raft.
func (t *transport) startSurvey() {
	t.regroup()
	t.running.Go(func() {
		if t.pause(t.options.ElectionTimeout / 2) {
			t.guard.stopWaitingForFirstAnswers()
		}
	})
}

// startSurveyOf also begins to keep the guard's memory, which a voter that has always been alone does without.
func (t *transport) startSurveyOf(p *remote) {
	if t.options.InMemory {
		return
	}
	t.running.Go(func() { t.survey(p) })
	t.saving.Do(func() { t.running.Go(func() { t.guard.keepSaved(t.ctx) }) })
}

func (t *transport) survey(p *remote) {
	for !p.dropped.Load() {
		a, _ := t.ask(p) // Raft and the node both log that a voter cannot be reached
		eager := t.guard.takeAnswer(p.Voter, a, t.standing())
		t.regroup()
		interval := t.options.ElectionTimeout
		if eager {
			interval /= 10
		}
		if a != nil && a.rough { // it logs each question
			interval *= 4
		}
		if !t.pause(beat.Next(time.Now(), interval)) {
			return
		}
	}
}

func (t *transport) ask(p *remote) (*answer, error) {
	id, header := serverID(p.ID), t.options.header()
	req := preVoteRequest{raft.RequestPreVoteRequest{RPCHeader: header, Term: 1}, t.guard.reportTo(id, t.standing())}
	asked := time.Now()
	var resp preVoteResponse
	if err := send(t, requestPreVote, p, surveyLane, 2*t.options.ElectionTimeout, &req, &resp); err != nil {
		return nil, err
	}
	if resp.Report == nil {
		s, err := t.askOlderRelease(p, header, resp.Term)
		if err != nil {
			return nil, err
		}
		return &answer{standing: s, asked: asked, rough: true}, nil
	}
	if err := resp.Report.check(); err != nil {
		return nil, err
	}
	t.guard.takeReport(id, resp.Report, t.standing())
	return &answer{standing: resp.Report.Standing, asked: asked}, nil
}

// askOlderRelease learns the length of a voter's log from its refusal of a stale heartbeat. The
// last entry's term is at most the voter's own, and is known exactly if it has asked for votes.
func (t *transport) askOlderRelease(p *remote, header raft.RPCHeader, term uint64) (standing, error) {
	if term <= 1 {
		return standing{Term: 1, Last: position{1, 1}}, nil
	}
	req := raft.AppendEntriesRequest{RPCHeader: header, Term: 1}
	var resp raft.AppendEntriesResponse
	if err := send(t, appendEntries, p, surveyLane, 2*t.options.ElectionTimeout, &req, &resp); err != nil {
		return standing{}, err
	}
	if resp.Term < term || max(resp.Term, resp.LastLog) > maxCount {
		return standing{}, errors.New("the voter's answers do not agree")
	}
	last := position{resp.Term, resp.LastLog}
	if told := p.stoodAt.Load(); told != nil && told.Index == last.Index {
		last = *told
	}
	return standing{Term: resp.Term, Last: last}, nil
}

func (t *transport) receiveReport(from raft.ServerID, r *report) (*preVoteResponse, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	own := t.standing()
	if t.contact(from) != nil {
		t.guard.takeReport(from, r, own)
		own = t.guard.complete(own)
	}
	return &preVoteResponse{raft.RequestPreVoteResponse{Term: own.Term}, t.guard.reportTo(from, own)}, nil
}
