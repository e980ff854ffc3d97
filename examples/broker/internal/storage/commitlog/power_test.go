package commitlog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/examples/broker/internal/testkit/faultydisk"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
)

// A poweredLog is on a disk that can lose power. Its sealer never gets a turn, so that only Sync,
// Open and Close flush anything.
type poweredLog struct {
	*Log
	disk *faultydisk.Disk
}

func useDevice(t testing.TB, device durable.Disk) {
	usual := durable.Device
	durable.Device = device
	t.Cleanup(func() { durable.Device = usual })
}

func newPoweredLog(t require.TestingT, dir string) *poweredLog {
	require.NoError(t, os.RemoveAll(dir))
	disk, err := faultydisk.New(dir)
	require.NoError(t, err)
	durable.Device = disk
	p := &poweredLog{disk: disk}
	p.open(t)
	return p
}

func (p *poweredLog) open(t require.TestingT) {
	config := rollingAt(2000)
	for range parallelSeals {
		config.Files.seals.acquire()
	}
	p.Log = mustOpen(t, filepath.Join(p.disk.Volume(), "topic", "topic-0"), config, false)
}

func (p *poweredLog) kill() {
	p.Abandon()
	p.config.Files.seals.release()
	p.sealer.Wait()
}

func (p *poweredLog) losePower(t require.TestingT, seed uint64) {
	p.kill()
	require.NoError(t, p.disk.LosePower(seed))
	p.open(t)
}

// values has an empty string for each offset below the log's start.
func (p *poweredLog) values(t require.TestingT) []string {
	values := make([]string, p.Bounds().Start)
	for int64(len(values)) < p.Bounds().End {
		s, err := p.Read(int64(len(values)), 1<<20, true)
		require.NoError(t, err)
		values = append(values, batchtest.Values(t, drain(t, s))...)
	}
	return values
}

func TestWhatIsSyncedSurvivesALossOfPower(t *testing.T) {
	useDevice(t, durable.Device)
	dir := filepath.Join(seeded.QuickDir(t), "disk")
	rapid.Check(t, func(t *rapid.T) {
		l := newPoweredLog(t, dir)
		defer func() { l.kill() }()
		var epoch int32
		var promised int64 // which a new process does not know
		appendSome := func(t *rapid.T) {
			for range rapid.IntRange(1, 3).Draw(t, "batches") {
				padding := strings.Repeat(".", rapid.SampledFrom([]int{0, 600, 1800}).Draw(t, "size"))
				_, err := l.Append(batchtest.Plain(t, 0, fmt.Sprint(epoch, " ", l.Bounds().End, padding)), epoch)
				require.NoError(t, err)
			}
		}
		anOffset := func(t *rapid.T) int64 {
			return rapid.Int64Range(l.Bounds().Start, l.Bounds().End).Draw(t, "offset")
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": appendSome,
			"append and sync": func(t *rapid.T) {
				appendSome(t)
				require.NoError(t, l.Sync())
				promised = l.Bounds().End
			},
			"truncate": func(t *rapid.T) {
				require.NoError(t, l.Truncate(anOffset(t)))
				promised = min(promised, l.Bounds().End)
				epoch++
			},
			"delete": func(t *rapid.T) {
				require.NoError(t, l.DeleteBefore(min(anOffset(t), promised)))
				_, err := l.Expire(Retention{Millis: -1, Bytes: -1}, promised, time.Now())
				require.NoError(t, err)
			},
			"restart further on": func(t *rapid.T) {
				promised = l.Bounds().End + 5
				require.NoError(t, l.RestartAt(promised))
			},
			"kill": func(t *rapid.T) {
				l.kill()
				l.open(t)
			},
			"lose power": func(t *rapid.T) {
				promised = max(promised, l.Synced())
				before := l.values(t)
				l.losePower(t, rapid.Uint64().Draw(t, "seed"))
				require.GreaterOrEqual(t, l.Bounds().End, promised)
				require.Equal(t, before[:promised], l.values(t)[:promised])
				epoch++
			},
		})
	})
}

// If the cut were undone, the first segment would overlap the second, and Open would keep the first.
func TestSyncCoversATruncationInAnEarlierSegment(t *testing.T) {
	useDevice(t, durable.Device)
	l := newPoweredLog(t, t.TempDir())
	defer func() { l.kill() }()
	mustAppend(t, l.Log, batchtest.Plain(t, 0, "kept"))
	mustAppend(t, l.Log, batchtest.Plain(t, 0, "cut"))
	require.NoError(t, l.Sync())
	require.NoError(t, l.Truncate(1))
	large := strings.Repeat(".", 1900)
	mustAppend(t, l.Log, batchtest.Plain(t, 0, large))
	require.Len(t, l.segments, 2)
	require.NoError(t, l.Sync())

	l.losePower(t, faultydisk.DropAll)
	require.Equal(t, []string{"kept", large}, l.values(t))
}

type failingDirectories struct{ durable.Disk }

func (d failingDirectories) Sync(file *os.File) error {
	if filepath.Ext(file.Name()) == logSuffix {
		return d.Disk.Sync(file)
	}
	return syscall.EIO
}

func TestAFailedSyncOfTheDirectoryIsFinal(t *testing.T) {
	l := mustOpen(t, t.TempDir(), rollingAt(1<<20), false)
	defer abandon(l)
	fill(t, l, 1)
	sound := durable.Device
	useDevice(t, failingDirectories{sound})
	require.ErrorIs(t, l.Sync(), syscall.EIO)
	durable.Device = sound
	require.ErrorIs(t, l.Sync(), syscall.EIO)
	require.Zero(t, l.Synced())
}

// A dirSyncCounter is the real disk, and counts the syncs of one directory.
type dirSyncCounter struct {
	durable.Disk
	dir   string
	syncs int
}

func (c *dirSyncCounter) Sync(file *os.File) error {
	if file.Name() == c.dir {
		c.syncs++
	}
	return c.Disk.Sync(file)
}

func TestALogThatHasLostItsSealsOpensWithFewSyncsOfItsDirectory(t *testing.T) {
	dir := filepath.Join(seeded.QuickDir(t), "topic", "topic-0")
	l := mustOpen(t, dir, rollingAt(2000), false)
	for range 20 {
		_, err := l.Append(batchtest.Plain(t, 0, strings.Repeat(".", 1800)), 0)
		require.NoError(t, err)
	}
	require.NoError(t, l.Close())
	for _, suffix := range []string{sealSuffix, historySuffix} {
		paths, err := filepath.Glob(filepath.Join(dir, "*"+suffix))
		require.NoError(t, err)
		require.Greater(t, len(paths), 10)
		for _, path := range paths {
			require.NoError(t, os.Truncate(path, 0))
		}
	}
	counter := &dirSyncCounter{Disk: durable.Device, dir: dir}
	useDevice(t, counter)

	l = mustOpen(t, dir, rollingAt(2000), true)

	require.EqualValues(t, 20, l.Bounds().End)
	require.Equal(t, 3, counter.syncs, "before the new seals, after the old ones have gone, and after the histories")
	require.NoError(t, l.Close())
}
