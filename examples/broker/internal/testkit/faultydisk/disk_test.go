package faultydisk

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// mount makes a new disk the device, and names files in it.
func mount(t *testing.T) (d *Disk, path func(string) string) {
	d, err := New(t.TempDir())
	require.NoError(t, err)
	usual := durable.Device
	durable.Device = d
	t.Cleanup(func() { durable.Device = usual })
	return d, func(name string) string { return filepath.Join(d.Volume(), name) }
}

func files(t *testing.T, d *Disk) map[string]string {
	found, volume := map[string]string{}, os.DirFS(d.Volume())
	require.NoError(t, fs.WalkDir(volume, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(volume, path)
		found[path] = string(data)
		return err
	}))
	return found
}

func TestOnlyWhatWasSyncedSurvives(t *testing.T) {
	d, path := mount(t)
	for _, name := range []string{"overwritten", "removed", "renamed"} {
		require.NoError(t, durable.WriteFile(path(name), []byte("old")))
	}
	require.NoError(t, durable.MkdirAll(path("made/well")))
	require.NoError(t, durable.WriteFile(path("made/well/kept"), []byte("new")))
	require.NoError(t, durable.WriteUnsynced(path("only named"), []byte("new")))
	require.NoError(t, durable.WriteUnsynced(path("library's"), []byte("new")))
	require.NoError(t, durable.Sync(d.Volume()))

	require.NoError(t, durable.WriteUnsynced(path("overwritten"), []byte("new")))
	require.NoError(t, os.Remove(path("removed")))
	require.NoError(t, os.Rename(path("renamed"), path("new name")))
	require.NoError(t, durable.WriteUnsynced(path("never named"), []byte("new")))
	require.NoError(t, durable.Sync(path("never named")))
	require.NoError(t, d.MkdirAll(path("orphan")))
	require.NoError(t, durable.WriteFile(path("orphan/lost"), []byte("new")))

	boot := d.BootID()
	want := map[string]string{
		"overwritten": "old", "removed": "old", "renamed": "old", "made/well/kept": "new", "only named": "", "library's": "new",
	}
	require.NoError(t, d.LosePower(DropAll, "library's"))
	require.Equal(t, want, files(t, d))
	require.NotEqual(t, boot, d.BootID())
	require.NoError(t, d.LosePower(DropAll))
	require.Equal(t, want, files(t, d), "what one loss leaves is on the disk")
}

func TestWhatSurvivesIsNotACopy(t *testing.T) {
	d, path := mount(t)
	require.NoError(t, durable.MkdirAll(path("dir")))
	require.NoError(t, durable.WriteFile(path("dir/file"), []byte("old")))
	var before, after unix.Stat_t
	require.NoError(t, unix.Stat(path("dir/file"), &before))
	time.Sleep(20 * time.Millisecond) // a tick of the clock that stamps inodes
	require.NoError(t, d.LosePower(DropAll))
	require.NoError(t, unix.Stat(path("dir/file"), &after))
	require.Equal(t, before.Ino, after.Ino)
	require.Equal(t, before.Ctim, after.Ctim)
}

func TestUnsyncedChangesAreDroppedTornOrKept(t *testing.T) {
	synced, all := bytes.Repeat([]byte("a"), 700), bytes.Repeat([]byte("a"), 2000)
	outcomes := map[string]bool{}
	for seed := range uint64(40) {
		d, path := mount(t)
		require.NoError(t, durable.WriteFile(path("log"), synced))
		require.NoError(t, durable.WriteUnsynced(path("log"), all))
		require.NoError(t, os.Rename(path("log"), path("aside")))
		require.NoError(t, d.LosePower(seed))

		left := files(t, d)
		require.Len(t, left, 1, "a rename is atomic")
		contents := []byte(left["log"] + left["aside"])
		require.True(t, bytes.HasPrefix(contents, synced))
		switch {
		case bytes.Contains(contents, []byte("\x00a")):
			outcomes["a hole"] = true
		case bytes.Equal(contents, all):
			outcomes["kept"] = true
		case bytes.Equal(contents, synced):
			outcomes["dropped"] = true
		case len(contents) < len(all):
			outcomes["cut short"] = true
		}
	}
	require.Len(t, outcomes, 4, "%v", outcomes)
}

func TestAFullDiskHasOnlyTheRoomThatIsFreed(t *testing.T) {
	d, path := mount(t)
	require.NoError(t, durable.WriteFile(path("old"), []byte("12345")))
	require.NoError(t, d.Set(Conditions{Capacity: 7}))
	require.ErrorIs(t, durable.WriteUnsynced(path("new"), []byte("abcd")), syscall.ENOSPC)
	require.Equal(t, "ab", files(t, d)["new"])
	require.ErrorIs(t, d.MkdirAll(path("dir")), syscall.ENOSPC)
	require.ErrorIs(t, d.Commit(1, nil), syscall.ENOSPC)
	require.NoError(t, os.Remove(path("old")))
	require.NoError(t, durable.WriteUnsynced(path("new"), []byte("abcd")))
}

func TestAFailedSyncFlushesNothing(t *testing.T) {
	d, path := mount(t)
	require.NoError(t, durable.WriteFile(path("file"), []byte("old")))
	require.NoError(t, durable.WriteUnsynced(path("file"), []byte("new")))
	require.NoError(t, d.Set(Conditions{SyncsFail: true}))
	require.ErrorIs(t, durable.Sync(path("file")), syscall.EIO)
	require.ErrorIs(t, d.Commit(1, nil), syscall.EIO)
	require.NoError(t, d.LosePower(DropAll))
	require.Equal(t, map[string]string{"file": "old"}, files(t, d))
}
