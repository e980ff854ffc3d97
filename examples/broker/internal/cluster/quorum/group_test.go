package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/planes/planestest"
)

const (
	briskTimeout = 200 * time.Millisecond
	patience     = time.Minute
)

// A group is voters in one process, each with a directory and a listener that outlast it.
type group struct {
	t       *testing.T
	members []*member
}

type member struct {
	t       *testing.T
	options Options
	running atomic.Pointer[Quorum]
	state   *transcript
	log     logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, line...)
	return len(line), nil
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}

func newGroup(t *testing.T) *group { return newGroupOf(t, 3) }

func newGroupOf(t *testing.T, size int32) *group {
	g := &group{t: t}
	var voters []Voter
	for id := range size {
		m := &member{t: t}
		m.options = Options{
			NodeID: id, Dir: filepath.Join(seeded.QuickDir(t), "metadata"), Network: network(),
			Logger:          slog.New(slog.NewTextHandler(&m.log, nil)),
			ElectionTimeout: briskTimeout, SnapshotEntries: 1000, FoundingWait: time.Hour,
		}
		voters = append(voters, Voter{ID: id, Addr: m.listen()})
		g.members = append(g.members, m)
	}
	for _, m := range g.members {
		m.options.Voters = voters
		t.Cleanup(func() {
			stop(m)
			if t.Failed() {
				t.Logf("voter %d:\n%s", m.options.NodeID, &m.log)
			}
		})
	}
	return g
}

// startGroup returns once every voter is sure and has applied "a".
func startGroup(t *testing.T) *group {
	g := newGroup(t)
	start(g.members...)
	g.commit("a")
	awaitState("a", g.members...)
	return g
}

func (m *member) listen() (addr string) {
	endpoints := (&transport{options: &m.options}).endpoints()
	for i := range endpoints {
		endpoints[i].Answer = func(ctx context.Context, body []byte) ([]byte, error) {
			if q := m.running.Load(); q != nil {
				return q.Endpoints()[i].Answer(ctx, body)
			}
			return nil, net.ErrClosed
		}
	}
	return planestest.Start(m.t, handlers.NewMux(m.options.Network.Routes(endpoints)...)).Bootstrap()
}

func start(members ...*member) {
	for _, m := range members {
		m.state = new(transcript)
		q, err := Open(m.options, m.state)
		require.NoError(m.t, err)
		m.running.Store(q)
	}
}

func stop(members ...*member) {
	for _, m := range members {
		if q := m.running.Swap(nil); q != nil {
			require.NoError(m.t, q.Close())
		}
	}
}

func (m *member) path(name string) string { return filepath.Join(m.options.Dir, name) }

func (m *member) empty() { require.NoError(m.t, os.RemoveAll(m.options.Dir)) }

// backUp returns a function that puts a copy back, as cp would.
func (m *member) backUp() (restore func()) {
	files := filesUnder(m.t, m.options.Dir)
	return func() {
		m.empty()
		writeFiles(m.t, m.options.Dir, files)
	}
}

// image returns a function that rolls the files back in place, as a volume's snapshot would.
func (m *member) image() (rollBack func()) {
	files := filesUnder(m.t, m.options.Dir)
	return func() { writeFiles(m.t, m.options.Dir, files) }
}

func writeFiles(t *testing.T, dir string, files map[string][]byte) {
	for name, data := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
}

func (m *member) isUnsure() bool {
	return m.running.Load().transport.guard.isUnsure()
}

func eventually(t *testing.T, what string, isSo func() bool) {
	t.Helper()
	require.Eventually(t, isSo, patience, 2*time.Millisecond, what)
}

// awaitState also waits for the voters to be sure.
func awaitState(want string, members ...*member) {
	for _, m := range members {
		m.t.Helper()
		eventually(m.t, fmt.Sprintf("voter %d has applied %q", m.options.NodeID, want), func() bool {
			return m.state.String() == want && !m.isUnsure()
		})
	}
}

func (g *group) leader() (leader *member) {
	g.t.Helper()
	eventually(g.t, "a voter leads", func() bool {
		for _, m := range g.members {
			if q := m.running.Load(); q != nil && q.State() == raft.Leader {
				leader = m
			}
		}
		return leader != nil
	})
	return leader
}

// commit may apply a letter more than once, which a transcript's String hides.
func (g *group) commit(letter string) {
	g.t.Helper()
	for err := errors.ErrUnsupported; err != nil; {
		err = g.leader().running.Load().Apply([]byte(letter), 0).Error()
	}
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(slices.Compact(slices.Clone(s.text)))
}

// requireNoElection waits until each voter has stood a few times, and in vain.
func requireNoElection(members ...*member) {
	for _, m := range members {
		m.t.Helper()
		q := m.running.Load()
		for since := time.Now(); time.Since(since) < 3*briskTimeout || q.State() != raft.Candidate; {
			for _, other := range members {
				require.NotEqual(m.t, raft.Leader, other.running.Load().State(), "voter %d", other.options.NodeID)
			}
			time.Sleep(2 * time.Millisecond)
		}
	}
}
