package txn

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Init gives an id to a new holder, or a new epoch to the holder that asks for one (KIP-360). It first aborts a
// transaction that is open, and must then be called again.
func (s *Shard) Init(now time.Time, id string, timeoutMillis int32, asker Producer) (Producer, *kerr.Error) {
	if timeoutMillis <= 0 || int64(timeoutMillis) > s.MaxTimeout.Milliseconds() {
		return Nobody, kerr.InvalidTransactionTimeout
	}
	t := s.byID[id]
	switch {
	case t == nil:
		t = &transaction{id: strings.Clone(id), producer: Producer{Epoch: lastEpoch}, former: Nobody}
	case t.isEnding():
		return Nobody, ErrEnding
	case asker != Nobody && asker != t.producer && asker != t.former:
		return Nobody, kerr.ProducerFenced
	case t.state == ongoing:
		if err := s.decideInNewEpoch(now, *t, false, asker); err != nil {
			return Nobody, err
		}
		return Nobody, ErrEnding
	}
	next := transaction{
		id: t.id, producer: t.producer, former: asker, nextID: -1, timeoutMillis: timeoutMillis, started: -1,
	}
	switch {
	case asker != Nobody && asker == t.former: // its epoch has been raised already
	case t.producer.Epoch < lastEpoch:
		next.producer.Epoch++
	default:
		fresh, ok := s.NewProducerID()
		if !ok {
			return Nobody, ErrNoProducerID
		}
		next.producer = Producer{ID: fresh}
	}
	if err := s.save(now, next); err != nil {
		return Nobody, err
	}
	return next.producer, nil
}

// held returns an id's transaction, if the asker may add to it or end it now.
func (s *Shard) held(id string, asker Producer) (*transaction, *kerr.Error) {
	t := s.byID[id]
	switch {
	case t == nil, asker.ID != t.producer.ID && asker.ID != t.holder().ID:
		return nil, kerr.InvalidProducerIDMapping
	case asker != t.holder():
		return nil, kerr.ProducerFenced
	case t.isEnding():
		return nil, ErrEnding
	}
	return t, nil
}

// Add puts partitions in a transaction, and begins one if none is open.
func (s *Shard) Add(now time.Time, id string, asker Producer, partitions []Partition) *kerr.Error {
	t, err := s.held(id, asker)
	if err != nil {
		return err
	}
	var added []Partition
	for _, p := range partitions {
		if !t.has(p) {
			added = append(added, Partition{Topic: strings.Clone(p.Topic), Partition: p.Partition})
		}
	}
	next := *t
	if t.state != ongoing {
		next.state, next.started, next.former, next.version = ongoing, now.UnixMilli(), Nobody, 0
		next.serial++
	} else if len(added) == 0 {
		return nil
	}
	next.partitions = slices.Concat(t.partitions, added)
	slices.SortFunc(next.partitions, comparePartitions)
	next.partitions = slices.Clone(slices.Compact(next.partitions)) // repeats must not keep their memory
	if next.tooLarge() {
		return ErrLimit
	}
	return s.save(now, next)
}

func (t *transaction) has(p Partition) bool {
	_, found := slices.BinarySearchFunc(t.partitions, p, comparePartitions)
	return found
}

// IsBehind reports whether the asker's open transaction is one whose marker a partition has had. Then another
// coordinator has ended it, and nothing would end a write that this one allowed.
func (s *Shard) IsBehind(id string, asker Producer, ended int64) bool {
	t := s.byID[id]
	return t != nil && t.producer == asker && t.state == ongoing && 0 < ended && t.serial <= ended
}

// Missing returns the indexes of the partitions that are not in the asker's open transaction.
func (s *Shard) Missing(id string, asker Producer, partitions []Partition) (missing []int, err *kerr.Error) {
	t, err := s.held(id, asker)
	if err != nil {
		return nil, err
	}
	for i, p := range partitions {
		if !t.has(p) {
			missing = append(missing, i)
		}
	}
	return missing, nil
}

// End commits or aborts by the older protocol, in which the producer keeps its epoch.
func (s *Shard) End(now time.Time, id string, asker Producer, commit bool) *kerr.Error {
	t, err := s.held(id, asker)
	switch {
	case err != nil:
		return err
	case t.state == ongoing:
		return s.decide(now, *t, commit)
	case t.endedBy(commit): // a repeat
		return nil
	}
	return kerr.InvalidTxnState
}

// EndInNewEpoch commits or aborts by KIP-890's protocol, and returns what the producer is from now on.
func (s *Shard) EndInNewEpoch(now time.Time, id string, asker Producer, commit bool) (Producer, *kerr.Error) {
	if t := s.byID[id]; t != nil && t.version == withNewEpoch && asker == t.former && asker != Nobody {
		switch {
		case t.endedBy(commit): // a repeat
			return t.holder(), nil
		case commit: // it has timed out
			return Nobody, kerr.ProducerFenced
		}
		return Nobody, kerr.InvalidTxnState
	}
	t, err := s.held(id, asker)
	if err != nil {
		return Nobody, err
	}
	next := *t
	if t.state != ongoing {
		if commit {
			return Nobody, kerr.InvalidTxnState
		}
		next.started = now.UnixMilli() // the producer cannot know that none of its writes has arrived
	}
	if err := s.decideInNewEpoch(now, next, commit, asker); err != nil {
		return Nobody, err
	}
	return s.byID[id].holder(), nil
}

func (t *transaction) endedBy(commit bool) bool {
	if commit {
		return t.state == prepareCommit || t.state == completeCommit
	}
	return t.state == prepareAbort || t.state == completeAbort
}

// decideInNewEpoch has the markers fence all that was sent in the transaction's epoch. Only heir may claim the next.
func (s *Shard) decideInNewEpoch(now time.Time, next transaction, commit bool, heir Producer) *kerr.Error {
	if next.producer.Epoch >= lastEpoch {
		var ok bool
		if next.nextID, ok = s.NewProducerID(); !ok {
			return ErrNoProducerID
		}
	}
	next.producer.Epoch++
	next.former, next.version, next.serial = heir, withNewEpoch, 0
	return s.decide(now, next, commit)
}

func (s *Shard) decide(now time.Time, next transaction, commit bool) *kerr.Error {
	next.state = prepareAbort
	if commit {
		next.state = prepareCommit
	}
	if err := s.save(now, next); err != nil {
		return err
	}
	s.owner.Finish(next.ending())
	return nil
}

// Complete follows the last marker of an [Ending]. Call it again if it fails.
func (s *Shard) Complete(now time.Time, id string) *kerr.Error {
	t := s.byID[id]
	next := *t
	next.producer, next.nextID, next.partitions, next.state = t.holder(), -1, nil, completeAbort
	if t.state == prepareCommit {
		next.state = completeCommit
	}
	return s.save(now, next)
}
