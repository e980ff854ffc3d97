package datadir

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	runName = "run.json"
	// runBytes is one sector. The file is overwritten in place, which a full disk allows.
	runBytes = 512
)

// A Run is how far the last process to serve from the directory had followed its cluster.
type Run struct {
	BrokerEpoch    int64 `json:"broker_epoch"`
	Changes        int64 `json:"changes"`
	Era            int64 `json:"era"`
	NextProducerID int64 `json:"next_producer_id"`
}

type storedRun struct {
	Run
	BootID string `json:"boot_id"`
	// Placed is when sluice.json's inode last changed. No copy of the directory keeps that.
	Placed int64 `json:"placed"`
}

// A LastRun is what a directory showed of its past when it was opened.
type LastRun struct {
	Run
	Stop metadata.Stop
	// Unrecorded is set if no process has ever recorded a Run, as in format 1. A damaged record only reads as zero.
	Unrecorded bool
}

// LastRun returns what Open found.
func (d *Dir) LastRun() LastRun { return d.lastRun }

func (d *Dir) loadLastRun() error {
	stored, err := durable.ReadJSON[storedRun](filepath.Join(d.path, runName))
	d.lastRun = LastRun{Run: stored.Run, Unrecorded: errors.Is(err, fs.ErrNotExist)}
	if err != nil && !d.lastRun.Unrecorded && !errors.Is(err, durable.ErrDamaged) {
		return err
	}
	placed, err := d.placed()
	switch {
	case d.wasClean:
		d.lastRun.Stop = metadata.Clean
	case stored.Placed != placed:
		d.lastRun.Stop = metadata.Copied
	case stored.BootID == "" || stored.BootID != BootID():
		d.lastRun.Stop = metadata.Rebooted
	default:
		d.lastRun.Stop = metadata.Killed
	}
	return err
}

func (d *Dir) placed() (int64, error) {
	var stat unix.Stat_t
	err := unix.Stat(filepath.Join(d.path, identityName), &stat)
	return stat.Ctim.Nano(), err
}

// Record replaces the stored Run. It does nothing in format 1, since an older release would leave the record stale.
func (d *Dir) Record(run Run) error {
	if d.Level() == firstFormat {
		return nil
	}
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	placed, err := d.placed()
	if err != nil {
		return err
	}
	sector := bytes.Repeat([]byte{'\n'}, runBytes)
	copy(sector, durable.Encode(storedRun{Run: run, BootID: BootID(), Placed: placed}))
	path := filepath.Join(d.path, runName)
	if info, err := os.Stat(path); err != nil || info.Size() != runBytes {
		return durable.WriteFile(path, sector)
	}
	return overwrite(path, sector, 0)
}

func overwrite(path string, data []byte, offset int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = durable.Device.WriteAt(file, data, offset)
	return errors.Join(err, durable.Device.Sync(file), file.Close())
}
