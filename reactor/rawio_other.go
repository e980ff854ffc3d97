//go:build !linux || race

package reactor

import "golang.org/x/sys/unix"

// These are also the calls from which the race detector learns that a reply follows its handler.

func receive(fd int, p []byte) (int, error) { return unix.Read(fd, p) }
func send(fd int, p []byte) (int, error)    { return unix.Write(fd, p) }
