package logstest_test

import (
	"testing"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/logs/logstest"
)

// This is the body of a test. A store with a database would connect to it anew in each call.
func ExampleTestStore() {
	_ = func(t *testing.T) {
		store := new(logs.Memory)
		logstest.TestStore(t, func(*testing.T) logs.Store { return store })
	}
}
