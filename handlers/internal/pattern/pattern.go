// Package pattern tries clients' regular expressions on names, within bounds of size, time and concurrency.
package pattern

import (
	"context"
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/protocol/records"
)

const (
	maxBytes = 16 << 10
	// maxSize bounds a pattern with its repeats written out, and so the work for each byte of a name.
	maxSize = 20_000

	// shortNameBytes is the longest name that is matched without looking at the time on the way.
	shortNameBytes = 255

	atOnce  = 2
	timeout = 5 * time.Second // to get a turn, and then to finish
)

var (
	errBusy = &records.Error{Code: kerr.CoordinatorLoadInProgress, Reason: "the coordinator is busy matching other patterns"}
	errSlow = &records.Error{Code: kerr.InvalidRegularExpression, Reason: "the pattern takes too long to try on every name"}
)

// A Matcher lets a few patterns be tried at once.
type Matcher struct{ turns chan struct{} }

// NewMatcher returns one with every turn free.
func NewMatcher() Matcher { return Matcher{make(chan struct{}, atOnce)} }

// Try waits for a turn, and then gives search a test of whole names. After a refusal, what search found is
// not complete. Try blocks, so it is not for workers.
func (m Matcher) Try(ctx context.Context, pattern string, search func(matches func(name string) bool)) *records.Error {
	select {
	case m.turns <- struct{}{}:
		defer func() { <-m.turns }()
	case <-time.After(timeout):
		return errBusy
	case <-ctx.Done():
		return errBusy
	}
	compiled, err := compile(pattern)
	if err != nil {
		return &records.Error{Code: kerr.InvalidRegularExpression, Reason: err.Error()}
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	search(func(name string) bool {
		if len(name) > shortNameBytes {
			return compiled.MatchReader(&untilDone{limited, strings.NewReader(name)})
		}
		return limited.Err() == nil && compiled.MatchString(name)
	})
	switch {
	case ctx.Err() != nil: // which is no fault of the pattern
		return errBusy
	case limited.Err() != nil:
		return errSlow
	}
	return nil
}

// untilDone cuts a name short when a context ends.
type untilDone struct {
	ctx  context.Context
	name *strings.Reader
}

func (r *untilDone) ReadRune() (_ rune, size int, _ error) {
	if err := r.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return r.name.ReadRune()
}

// compile returns an expression that matches only whole names.
func compile(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxBytes {
		return nil, errors.New("the pattern is over 16 KiB")
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, errors.New("the pattern is not RE2: " + fault.Code.String())
	}
	if err != nil {
		return nil, err
	}
	if sizeOf(parsed) > maxSize {
		return nil, errors.New("the pattern's repeats make it too large")
	}
	if strings.Contains(pattern, `\Q`) { // which quotes all that follows, if it has no end
		pattern = parsed.String()
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}

func sizeOf(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += sizeOf(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}
