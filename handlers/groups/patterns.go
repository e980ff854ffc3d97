package groups

import (
	"context"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups/internal/consumer"
)

const (
	maxPatternBytes = 16 << 10
	// maxPatternSize bounds a pattern with its repeats written out, and so the work for each byte of a name.
	maxPatternSize = 20_000

	matchesAtOnce = 2
	matchTimeout  = 5 * time.Second // to get a turn, and then to finish
)

// A matcher finds the topics that a subscription's pattern stands for.
type matcher struct {
	topics Topics
	turns  chan struct{}
}

func newMatcher(topics Topics) matcher { return matcher{topics, make(chan struct{}, matchesAtOnce)} }

// match leaves out the topics that the subscriber may not describe, as Kafka does.
func (m matcher) match(ctx context.Context, pattern string, rights acl.Rights) *consumer.Match {
	refused := func(err *kerr.Error, reason string) *consumer.Match {
		return &consumer.Match{Pattern: pattern, Refusal: &consumer.Refusal{Err: err, Reason: reason}}
	}
	waiting, stopWaiting := context.WithTimeout(ctx, matchTimeout)
	defer stopWaiting()
	select {
	case m.turns <- struct{}{}:
		defer func() { <-m.turns }()
	case <-waiting.Done():
		return refused(kerr.CoordinatorLoadInProgress, "the coordinator is busy matching other patterns")
	}
	compiled, err := compilePattern(pattern)
	if err != nil {
		return refused(kerr.InvalidRegularExpression, err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, matchTimeout)
	defer cancel()
	match := &consumer.Match{Pattern: pattern, Revision: m.topics.Revision()}
	for _, name := range m.topics.Names() {
		if ctx.Err() != nil {
			return refused(kerr.InvalidRegularExpression, "the pattern takes too long to try on every topic")
		}
		if compiled.MatchString(name) && rights.Allows(kmsg.ACLOperationDescribe, acl.Topic(name)) {
			match.Topics = append(match.Topics, name)
		}
	}
	slices.Sort(match.Topics)
	return match
}

// compilePattern returns an expression that matches only whole names.
func compilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternBytes {
		return nil, errors.New("the pattern is over 16 KiB")
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, errors.New("the pattern is not RE2: " + fault.Code.String())
	}
	if err != nil {
		return nil, err
	}
	if patternSize(parsed) > maxPatternSize {
		return nil, errors.New("the pattern's repeats make it too large")
	}
	if strings.Contains(pattern, `\Q`) { // which quotes all that follows, if it has no end
		pattern = parsed.String()
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}

func patternSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}
