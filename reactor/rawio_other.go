//go:build !linux || race

package reactor

import "syscall"

// From these calls the race detector learns that a handler follows its request, and a reply its handler.
// It must be package syscall, which package net uses: x/sys/unix orders only its own calls.

func receive(fd int, p []byte) (int, error) { return syscall.Read(fd, p) }
func send(fd int, p []byte) (int, error)    { return syscall.Write(fd, p) }
