package datadir

import (
	"os"
	"strings"
)

// BootID returns a name that changes whenever the machine restarts, or "" on a system that has none.
// Tests replace it.
var BootID = func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
