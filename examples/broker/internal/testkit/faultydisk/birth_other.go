//go:build !linux

package faultydisk

import "os"

// birth is not needed on APFS or ZFS, which do not soon use an inode again.
func birth(*os.File) int64 { return 0 }
