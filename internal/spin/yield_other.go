//go:build !linux

package spin

// Supported says whether this system can spin without keeping other threads from the CPU.
const Supported = false

// Yield does nothing here.
func Yield() {}
