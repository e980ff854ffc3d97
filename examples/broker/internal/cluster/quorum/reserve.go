package quorum

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	// reserveBytes are kept allocated past the end of the database, so that topics can be deleted
	// once records have filled the disk. A file that was deleted to make room would go to the producers.
	reserveBytes = 4 << 20

	// transactionBytes covers the pages that a transaction rewrites besides those with its entries.
	transactionBytes = 32 << 10
)

// roomNeeded tops up the reserve if it can, and returns how much of a write of size bytes would not fit in it.
func (s *store) roomNeeded(size int) int {
	var used int64
	_ = s.db.View(func(tx *bbolt.Tx) error { // the write itself reports a closed database
		used = tx.Size()
		return nil
	})
	path, after := s.db.Path(), used+int64(size)+transactionBytes
	if allocated(path) < after+reserveBytes/2 {
		_ = durable.Device.Commit(reserveBytes/2, func() error { return allocate(path, after+reserveBytes) })
	}
	return int(max(after-allocated(path), 0))
}

func allocated(path string) int64 {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return stat.Blocks * 512
}
