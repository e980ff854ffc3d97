// Package seeded makes property tests quick and repeatable.
package seeded

import (
	"errors"
	"flag"
	"testing"

	_ "pgregory.net/rapid" // defines the flags
)

// Main is a TestMain. Pass -rapid.seed=0 -rapid.checks=N to explore further.
func Main(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "50")); err != nil {
		panic(err)
	}
	m.Run()
}
