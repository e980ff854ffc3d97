//go:build !linux

package machine

// YieldThread does nothing here.
func YieldThread() {}
