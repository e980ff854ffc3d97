package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// statusLine is redrawn on a terminal. In a log it is written every few seconds.
type statusLine struct {
	terminal bool
	logged   time.Time
}

func newStatusLine() *statusLine { return &statusLine{terminal: term.IsTerminal(int(os.Stderr.Fd()))} }

func (s *statusLine) show(text string) {
	if s.terminal {
		fmt.Fprint(os.Stderr, "\r\x1b[K", text)
	} else if time.Since(s.logged) > 2*time.Second {
		s.logged = time.Now()
		fmt.Fprintln(os.Stderr, text)
	}
}

func (s *statusLine) clear() {
	if s.terminal {
		s.show("")
	}
}
