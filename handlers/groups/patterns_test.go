package groups

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/acl"
)

type listedTopics struct{ Topics }

func (listedTopics) Names() []string {
	return []string{"orders.us", "orders.secret", "orders.eu", "old.orders.eu"}
}
func (listedTopics) Revision() int64 { return 1 }

type allButSecret struct{ acl.Unlimited }

func (allButSecret) Allows(op kmsg.ACLOperation, on acl.Resource) bool {
	return op == kmsg.ACLOperationDescribe && on != acl.Topic("orders.secret")
}

func TestAPatternMatchesWholeNamesThatItsSubscriberMayDescribe(t *testing.T) {
	match := newMatcher(listedTopics{}).match(t.Context(), `orders\..*|old`, allButSecret{})
	assert.Equal(t, []string{"orders.eu", "orders.us"}, match.Topics)
}

func TestABadPatternIsRefusedWithTheReason(t *testing.T) {
	for pattern, reason := range map[string]string{
		`a)|(b`:                          "unexpected )",
		`(?=a)`:                          "not RE2",
		strings.Repeat("a", 16<<10+1):    "16 KiB",
		strings.Repeat(`(.?){1000}`, 20): "too large",
	} {
		refusal := newMatcher(listedTopics{}).match(t.Context(), pattern, acl.Unlimited{}).Refusal
		require.NotNil(t, refusal, reason)
		assert.Equal(t, kerr.InvalidRegularExpression, refusal.Err)
		assert.Contains(t, refusal.Reason, reason)
	}
}

func FuzzCompilePattern(f *testing.F) {
	f.Add(`a|ab`, "ab")
	f.Add(`\Qa.b`, "a.b")
	f.Add(`(?i)A{2,3}`, "aaaa")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		compiled, err := compilePattern(pattern)
		if err != nil {
			return
		}
		plain := regexp.MustCompile(pattern)
		plain.Longest()
		at := plain.FindStringIndex(name)
		assert.Equal(t, at != nil && at[0] == 0 && at[1] == len(name), compiled.MatchString(name))
	})
}
