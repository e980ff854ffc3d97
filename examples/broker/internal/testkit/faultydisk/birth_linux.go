package faultydisk

import (
	"os"

	"golang.org/x/sys/unix"
)

// birth tells a directory from an earlier one that had its inode. It is 0 where the file system does not say.
func birth(dir *os.File) int64 {
	var stat unix.Statx_t
	_ = unix.Statx(int(dir.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
}
