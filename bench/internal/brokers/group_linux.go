package brokers

import "syscall"

// ownGroup also keeps a node from outliving a parent that was killed outright.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
