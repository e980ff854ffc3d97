package metadata

import "slices"

// A record is unique to the leader epoch and the moment at which it was written.
type record struct{ epoch, serial int32 }

func shared(a, b []record) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func markAt(log []record, end int) Mark {
	if end == 0 {
		return Mark{Epoch: NoEpoch}
	}
	return Mark{Epoch: log[end-1].epoch, End: int64(end)}
}

// endOfEpoch is the log's largest epoch that is no larger than the one given, and where it ends.
func endOfEpoch(log []record, epoch int32) Mark {
	end := len(log)
	for end > 0 && log[end-1].epoch > epoch {
		end--
	}
	if end == 0 {
		return Mark{Epoch: epoch}
	}
	return markAt(log, end)
}

// A disk is what outlasts a process. Its slices are never changed in place.
type disk struct {
	directory   string
	log, synced []record
	watermark   Mark
	past        Past
	fault       Fault // what the next process will find
}

// A node is one broker with one replica, reduced to the rules of package replica.
type node struct {
	id int32
	disk
	backup *disk

	running, registered bool
	epoch               int64
	fault               Fault
	rotten              bool // a read has found damage, which lasts until another leads
	view                Partition
	watermark           int

	// While it leads:
	firstOffset int
	acked       map[int32]int
	proposal    *ISRChange
}

func (n *node) leads() bool { return n.registered && n.view.Leader == n.id && n.fault != Unreadable }

func (n *node) tip() Mark { return markAt(n.log, len(n.log)) }

func (n *node) vouched() int { return int(n.view.Vouched(n.tip().Epoch, int64(n.watermark))) }

// open finds what a start would, from the log and the saved high watermark.
func (n *node) open() {
	n.fault, n.disk.fault = n.disk.fault, NoFault
	saved := n.disk.watermark
	n.watermark = min(int(saved.End), len(n.log))
	switch reached := markAt(n.log, n.watermark); {
	case reached == saved || saved.End == 0:
	case reached.End < saved.End && reached.Epoch == saved.Epoch:
		n.fault = max(n.fault, Short)
	case reached.End < saved.End && reached.Epoch < saved.Epoch:
		n.fault, n.watermark = max(n.fault, Short), int(endOfEpoch(n.log, reached.Epoch-1).End)
	default:
		n.fault, n.watermark = max(n.fault, Damaged), 0
	}
}

func (n *node) describe() *Copy {
	if n.fault == Unreadable {
		return &Copy{Unreadable: true}
	}
	c := &Copy{End: int64(len(n.log)), Committed: markAt(n.log, n.vouched()), Damaged: n.rotten}
	for offset, r := range n.log {
		if offset == 0 || r.epoch != n.log[offset-1].epoch {
			c.Epochs = append(c.Epochs, EpochStart{Epoch: r.epoch, Offset: int64(offset)})
		}
	}
	c.Epochs = c.Epochs[max(len(c.Epochs)-MaxCopyEpochs, 0):]
	return c
}

func (n *node) learn(p Partition) {
	if p.LeaderEpoch != n.view.LeaderEpoch || n.acked == nil {
		n.firstOffset, n.acked, n.proposal = len(n.log), map[int32]int{}, nil
	}
	for _, id := range without(n.view.ISR, p.ISR) {
		delete(n.acked, id)
	}
	if n.proposal != nil && n.proposal.PartitionEpoch < p.PartitionEpoch {
		n.proposal = nil
	}
	n.view = p
}

// advance raises a leader's high watermark, and reports whether it has moved.
func (n *node) advance() bool {
	if len(n.view.ISR) < n.view.MinISR {
		return false
	}
	mark, awaited := len(n.log), n.view.ISR
	if n.proposal != nil {
		awaited = slices.Concat(awaited, n.proposal.ISR)
	}
	for _, id := range awaited {
		if id != n.id {
			mark = min(mark, n.acked[id])
		}
	}
	if mark <= n.watermark {
		return false
	}
	n.watermark = mark
	return true
}
