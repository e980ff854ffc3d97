package brokertest_test

import (
	"io"
	"log"
	"os"
	"slices"
	"testing"
)

// An exampleTest stands in for a test in an example, which is given none.
type exampleTest struct {
	testing.TB
	cleanups []func()
}

func (*exampleTest) Helper()                           {}
func (*exampleTest) Output() io.Writer                 { return os.Stderr }
func (*exampleTest) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleTest) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func (t *exampleTest) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *exampleTest) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
