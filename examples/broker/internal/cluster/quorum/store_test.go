package quorum

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/internal/seeded"
)

// storeWith returns a store whose entries, from the first, have the given terms.
func storeWith(t *testing.T, terms ...uint64) *store {
	s, err := openStore(filepath.Join(seeded.QuickDir(t), storeName), false)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	var entries []*raft.Log
	for i, term := range terms {
		entries = append(entries, &raft.Log{Index: uint64(i + 1), Term: term})
	}
	require.NoError(t, s.update(0, func(log *bbolt.Bucket) error { return putEntries(log, entries) }))
	return s
}

func positionsIn(t *testing.T, s *store) (positions []position) {
	for index := range uint64(20) {
		var entry raft.Log
		if err := s.GetLog(index, &entry); err == nil {
			positions = append(positions, position{entry.Term, entry.Index})
		} else {
			require.ErrorIs(t, err, raft.ErrLogNotFound)
		}
	}
	return positions
}

func TestOnlyEntriesThatLeadUpToASnapshotAreKept(t *testing.T) {
	for snapshot, want := range map[position][]position{
		{2, 3}: {{1, 1}, {2, 2}, {2, 3}, {2, 4}},
		{3, 3}: {{3, 3}, {2, 4}}, // Raft itself overrules the last
		{3, 4}: {{3, 4}},
		{3, 9}: {{3, 9}},
	} {
		s := storeWith(t, 1, 2, 2, 2)
		require.NoError(t, align(s, snapshot))
		assert.Equal(t, want, positionsIn(t, s), snapshot)
	}
}

// A failingDisk fails transactions, either before or after they have taken effect.
type failingDisk struct {
	durable.Disk
	late bool
}

func (d failingDisk) Commit(_ int, call func() error) error {
	if d.late {
		_ = call()
	}
	return syscall.EIO
}

func requireFailure(t *testing.T, late bool, write func() error) {
	usual := durable.Device
	defer func() { durable.Device = usual }()
	durable.Device = failingDisk{usual, late}
	require.ErrorIs(t, write(), syscall.EIO)
}

func TestAFailedWriteLeavesTheLogAsRaftBelievesItToBe(t *testing.T) {
	s := storeWith(t, 1, 2, 2)
	require.NoError(t, s.DeleteRange(2, 3))
	requireFailure(t, false, func() error { return s.StoreLog(&raft.Log{Index: 2, Term: 3}) })
	require.Equal(t, []position{{1, 1}, {2, 2}, {2, 3}}, positionsIn(t, s))

	requireFailure(t, true, func() error { return s.StoreLogs([]*raft.Log{{Index: 4, Term: 2}, {Index: 5, Term: 2}}) })
	require.NoError(t, s.StoreLog(&raft.Log{Index: 4, Term: 4}))
	assert.Equal(t, []position{{1, 1}, {2, 2}, {2, 3}, {4, 4}}, positionsIn(t, s))
}

func TestAVoteIsNotGivenUntilItIsOnTheDisk(t *testing.T) {
	o := &Options{NodeID: 1, Voters: []Voter{{ID: 1}, {ID: 2}}, Network: network(), InMemory: true}
	s, voter := storeWith(t, 1), newTransport(o, nil)
	defer voter.close()
	voter.disk = s
	vote := func() error {
		go func() {
			call := <-voter.inbox
			call.Respond(&raft.RequestVoteResponse{Granted: true}, s.SetUint64([]byte(termKey), 2))
		}()
		_, err := deliver[raft.RequestVoteResponse](t.Context(), voter, raft.RPC{})
		return err
	}
	requireFailure(t, false, vote)
	requireFailure(t, false, func() error { return voter.RequestVote("2", "2@host:1/", &raft.RequestVoteRequest{Term: 2}, nil) })
	require.NoError(t, vote())

	var reread stableValues
	require.NoError(t, s.view(stableBucket, reread.load))
	assert.EqualValues(t, 2, reread.savedTerm())
}

// Earlier releases use Raft's own store.
func TestSnapshotsAreInRaftsFormat(t *testing.T) {
	dir, voters := seeded.QuickDir(t), foundingSeats([]Voter{{ID: 1}}).configuration()
	theirs, err := raft.NewFileSnapshotStore(dir, keptSnapshots, io.Discard)
	require.NoError(t, err)
	ours := &snapshotFiles{dir: filepath.Join(dir, snapshotsName)}
	stores := []raft.SnapshotStore{ours, theirs}
	for i := range uint64(5) {
		sink, err := stores[i%2].Create(raft.SnapshotVersionMax, 8+i, 2, voters, 1, new(transport))
		require.NoError(t, err)
		require.NoError(t, (&transcript{text: []byte{byte(i)}}).Persist(sink))

		reader := stores[(i+1)%2]
		listed, err := reader.List()
		require.NoError(t, err)
		meta, state, err := reader.Open(listed[0].ID)
		require.NoError(t, err)
		var restored transcript
		require.NoError(t, restored.Restore(state))
		require.NoError(t, state.Close())
		assert.Equal(t, []byte{byte(i)}, restored.text)
		assert.Equal(t, position{2, 8 + i}, position{meta.Term, meta.Index})
		assert.Equal(t, voters, meta.Configuration)
	}
	left, err := os.ReadDir(ours.dir)
	require.NoError(t, err)
	assert.Len(t, left, keptSnapshots)
}
