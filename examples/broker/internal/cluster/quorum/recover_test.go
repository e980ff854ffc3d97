package quorum

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/internal/seeded"
)

// A transcript is a state machine that is all its commands, end to end.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (s *transcript) Apply(entry *raft.Log) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, entry.Data...)
	return nil
}

func (s *transcript) Snapshot() (raft.FSMSnapshot, error) {
	return &transcript{text: bytes.Clone(s.text)}, nil
}

func (s *transcript) Restore(from io.ReadCloser) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text, err = io.ReadAll(from)
	return err
}

func (s *transcript) Persist(to raft.SnapshotSink) error {
	if _, err := to.Write(s.text); err != nil {
		return err
	}
	return to.Close()
}

func (*transcript) Release() {}

func (*transcript) CheckSnapshot([]byte) error { return nil }

// openAlone returns once the state machine is current.
func openAlone(t *testing.T, dir string) (*Quorum, *transcript, error) {
	state := new(transcript)
	q, err := Open(Options{
		NodeID: 1, Voters: []Voter{{ID: 1, Addr: "127.0.0.1:0"}}, Dir: dir, Network: new(rpc.Network),
		Logger: slog.New(slog.DiscardHandler), SnapshotEntries: 30,
	}, state)
	if err == nil {
		require.Eventually(t, func() bool { return q.Barrier(0).Error() == nil }, 10*time.Second, time.Millisecond)
	}
	return q, state, err
}

func filesUnder(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func TestADamagedVoterRecoversEverythingOrRefusesUntouched(t *testing.T) {
	dir := seeded.QuickDir(t)
	q, want, err := openAlone(t, dir)
	require.NoError(t, err)
	for i := 1; i <= 70; i++ {
		require.NoError(t, q.Apply(fmt.Appendf(nil, "%300d", i), 0).Error())
		if i == 40 || i == 60 {
			require.NoError(t, q.Snapshot().Error())
		}
	}
	require.NoError(t, q.Close())
	whole, tries := filesUnder(t, dir), 2
	require.Len(t, whole, 6)
	if os.Getenv("SLUICE_FULL") != "" {
		tries = 100
	}

	random, outcomes := rand.New(rand.NewPCG(1, 1)), map[string]int{}
	try := func(name string, data []byte) (recovered bool) {
		files := maps.Clone(whole)
		files[name] = data
		require.NoError(t, os.RemoveAll(dir))
		writeFiles(t, dir, files)
		q, got, err := openAlone(t, dir)
		outcomes[fmt.Sprint(filepath.Base(name), " recovered=", err == nil)]++
		if err != nil {
			require.Regexp(t, "is damaged.*backup", err.Error())
			if strings.Contains(err.Error(), "is damaged") {
				require.True(t, maps.EqualFunc(files, filesUnder(t, dir), bytes.Equal), "the files were changed: %v", err)
			}
			return false
		}
		require.NoError(t, q.Close())
		require.Zero(t, flawsOf(t, dir), "after damage to %s", name)
		require.True(t, bytes.Equal(want.text, got.text), "damage to %s changed the state", name)
		return true
	}
	for _, name := range slices.Sorted(maps.Keys(whole)) {
		for range tries {
			try(name, seeded.DamageWith(random, whole[name]))
		}
	}
	// Much of the database is free pages, so aim at the start of each page too.
	db, page := whole[storeName], os.Getpagesize()
	for i := range 8 * tries {
		data, at := bytes.Clone(db), i*page%len(db)
		copy(data[at:], seeded.DamageWith(random, db[at:at+80]))
		try(storeName, data)
	}
	assert.False(t, try(storeName, nil), "an empty database")
	assert.False(t, try(storeName, bytes.ReplaceAll(db, []byte("  70"), []byte("  71"))), "a changed entry")
	assert.True(t, try(storeName, bytes.ReplaceAll(db, []byte("  55"), []byte("  56"))), "a changed entry that a snapshot covers")
	assert.True(t, try(storeName, tear(db, false)), "a torn meta page that was being overwritten")
	assert.False(t, try(storeName, tear(db, true)), "a bad meta page that held an acknowledged entry")
	t.Log(outcomes)
}

func flawsOf(t *testing.T, dir string) flaws {
	file, err := os.Open(filepath.Join(dir, storeName))
	require.NoError(t, err)
	defer file.Close()
	found, err := checkPages(file)
	require.NoError(t, err)
	return found
}

// tear spoils one of a database's two meta pages.
func tear(db []byte, newest bool) []byte {
	const transactionAt = pageHeaderBytes + 48
	db, page := bytes.Clone(db), os.Getpagesize()
	at := transactionAt
	if secondIsNewest := native.Uint64(db[page+at:]) > native.Uint64(db[at:]); secondIsNewest == newest {
		at += page
	}
	clear(db[at : at+16])
	return db
}

func TestOverruledEntriesAreNotTakenForLostOnes(t *testing.T) {
	o, snapshots := Options{NodeID: 1, Dir: t.TempDir(), Voters: []Voter{{ID: 1}}}, &snapshotFiles{dir: t.TempDir()}
	s, err := recoverStore(o, snapshots, nil)
	require.NoError(t, err)
	require.NoError(t, s.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}, {Index: 3}}))
	require.NoError(t, s.DeleteRange(2, 3))
	require.NoError(t, s.StoreLog(&raft.Log{Index: 2}))
	require.NoError(t, s.Close())

	s, err = recoverStore(o, snapshots, nil)
	require.NoError(t, err)
	require.NoError(t, s.update(0, func(log *bbolt.Bucket) error { return deleteEntries(log, 2, 2) }))
	require.NoError(t, s.Close())
	_, err = recoverStore(o, snapshots, nil)
	require.ErrorContains(t, err, "the log ends at entry 1, and had reached 2")
}

func TestSettingAsideAfterACrashKeepsWhatWasMovedBeforeIt(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"damaged/raft.db": "moved", "raft.last": "not yet moved", "snapshots/new": "",
		"damaged/raft.last": "from earlier damage", "damaged/snapshots/old": "",
	} {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}

	require.NoError(t, setAside(Options{Dir: dir, Logger: slog.New(slog.DiscardHandler)}))

	for name, want := range map[string]string{"raft.db": "moved", "raft.last": "not yet moved", "snapshots/new": ""} {
		got, err := os.ReadFile(filepath.Join(dir, asideName, name))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
	assert.NoFileExists(t, filepath.Join(dir, "damaged/snapshots/old"))
}
