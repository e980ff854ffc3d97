package quorum

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const memoryName = "voter.json"

// A position is a place in the log. Raft elects only a candidate whose log ends at or after its voters'.
type position struct{ Term, Index uint64 }

func (p position) before(q position) bool {
	return cmp.Or(cmp.Compare(p.Term, q.Term), cmp.Compare(p.Index, q.Index)) < 0
}

func later(p, q position) position {
	if p.before(q) {
		return q
	}
	return p
}

// progress returns what only a loss of data can lower: a voter's term, and how far it holds that
// term's entries. Those of an earlier term do not count, since a leader may overrule them.
func progress(term uint64, last position) position {
	return later(position{Term: term}, last)
}

// A memory is what a voter keeps beside Raft's files, so that a loss from them is noticed and does no harm.
type memory struct {
	// Unsure is set from when the voter may have lost something until it has caught up.
	Unsure bool `json:"unsure"`
	// Barred is the last term in which it may have cast a vote that it has forgotten.
	Barred uint64 `json:"barred_term"`
	// Lost is the most progress that it is known to have lost.
	Lost position `json:"lost"`
	// Born is when raft.db was made, or 0.
	Born int64 `json:"born"`
	// Generation is the term of the last forced recovery, or 0. Superseded is set once the voter has
	// heard of a later one, whose log may have parted from its own.
	Generation uint64 `json:"generation,omitempty"`
	Superseded bool   `json:"superseded,omitempty"`
	// Seen is the most progress that each other voter is known to have made.
	Seen map[raft.ServerID]position `json:"seen"`
}

// loadMemory also returns any reason that it finds to doubt the directory.
func loadMemory(dir string) (m memory, doubt string, err error) {
	m, err = durable.ReadJSON[memory](filepath.Join(dir, memoryName))
	born := birthOf(filepath.Join(dir, storeName))
	switch {
	case errors.Is(err, durable.ErrDamaged):
		return m, memoryName + " is damaged", nil
	case errors.Is(err, fs.ErrNotExist):
		return m, "", nil
	case m.Born != 0 && born != 0 && m.Born != born:
		return m, storeName + " is a copy, which may be old", nil
	}
	return m, "", err
}

func (m *memory) save(dir string) error {
	return durable.WriteFile(filepath.Join(dir, memoryName), durable.Encode(m))
}
