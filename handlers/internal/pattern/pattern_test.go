package pattern

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestABadPatternIsRefusedWithTheReason(t *testing.T) {
	for pattern, reason := range map[string]string{
		`a)|(b`:                          "unexpected )",
		`(?=a)`:                          "not RE2",
		strings.Repeat("a", 16<<10+1):    "16 KiB",
		strings.Repeat(`(.?){1000}`, 20): "too large",
	} {
		refusal := NewMatcher().Try(t.Context(), pattern, nil)
		require.NotNil(t, refusal, reason)
		assert.Equal(t, kerr.InvalidRegularExpression, refusal.Code)
		assert.Contains(t, refusal.Reason, reason)
	}
}

func TestMatchingStopsWhenItsTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		short, long := "ab", strings.Repeat("a", shortNameBytes)+"b"
		refusal := NewMatcher().Try(t.Context(), "a+b", func(matches func(string) bool) {
			assert.True(t, matches(short) && matches(long))
			time.Sleep(2 * timeout)
			assert.False(t, matches(short) || matches(long))
		})
		assert.Equal(t, errSlow, refusal)
	})
}

func TestAClientIsToldToRetryWhenThePatternIsNotAtFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMatcher()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		assert.Equal(t, errBusy, m.Try(ctx, "a", func(func(string) bool) { stop() }), "the server is stopping")
		for range atOnce {
			m.turns <- struct{}{}
		}
		assert.Equal(t, errBusy, m.Try(t.Context(), "a", nil), "every turn is taken")
	})
}

func FuzzCompilePattern(f *testing.F) {
	f.Add(`a|ab`, "ab")
	f.Add(`\Qa.b`, "a.b")
	f.Add(`(?i)A{2,3}`, "aaaa")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		compiled, err := compile(pattern)
		if err != nil {
			return
		}
		plain := regexp.MustCompile(pattern)
		plain.Longest()
		at := plain.FindStringIndex(name)
		assert.Equal(t, at != nil && at[0] == 0 && at[1] == len(name), compiled.MatchString(name))
	})
}
