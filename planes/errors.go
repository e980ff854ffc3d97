package planes

import "errors"

// The errors of a [Server], to test for with errors.Is. A failure to bind wraps the system's own
// error, such as syscall.EADDRINUSE.
var (
	// ErrInvalidConfig is wrapped by the errors of Listen and Reconfigure that name a mistake in a Config.
	ErrInvalidConfig = errors.New("the configuration is invalid")

	// ErrNeedsRestart is wrapped by Reconfigure's error for a change that a running server cannot make.
	ErrNeedsRestart = errors.New("the change needs a restart")

	// ErrServerClosed is returned by Reconfigure once Shutdown has been called.
	ErrServerClosed = errors.New("the server is shutting down")

	// ErrAlreadyServing is returned by a second call to Serve.
	ErrAlreadyServing = errors.New("planes: Serve was called twice")

	// ErrConnectionsCut is returned by Serve when a Shutdown has run out of time.
	ErrConnectionsCut = errors.New("planes: shutdown ran out of time, and connections were cut")
)

// classified is an error that also matches one of the above, without its text.
type classified struct {
	error
	class error
}

func (c classified) Unwrap() []error { return []error{c.error, c.class} }

func invalid(err error) error { return classified{err, ErrInvalidConfig} }

func needsRestart(reason string) error { return classified{errors.New(reason), ErrNeedsRestart} }
