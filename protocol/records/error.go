package records

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Error is a refusal that is safe to show to a client. errors.Is matches it against its Code.
type Error struct {
	Code   *kerr.Error
	Reason string
}

func (e *Error) Error() string { return e.Code.Message + ": " + e.Reason }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

func refuse(code *kerr.Error, format string, args ...any) error {
	return &Error{Code: code, Reason: fmt.Sprintf(format, args...)}
}
