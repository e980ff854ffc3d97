// Package reject pairs a Kafka error code with the reason for it, so that the
// code that finds a fault also chooses what the client is told.
package reject

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/protocol/records"
)

// Error is a refusal that is safe to show to a client.
// errors.Is matches it against its Code.
type Error = records.Error

// With returns a refusal. Quote client text with a bounded verb such as %.64q.
func With(code *kerr.Error, format string, args ...any) error {
	return &Error{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// From returns the refusal in err's chain, or nil if err is the broker's own fault.
func From(err error) *Error {
	refusal, _ := errors.AsType[*Error](err)
	return refusal
}
