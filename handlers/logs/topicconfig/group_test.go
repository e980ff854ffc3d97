package topicconfig

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOnlySoManyGroupsMayHaveSettings(t *testing.T) {
	change := Change{Group: "g", Values: map[string]*string{"name": new("1")}}
	configs, err := change.AppliedToGroup(nil, maxConfiguredGroups-1)
	require.NoError(t, err)
	_, err = change.AppliedToGroup(nil, maxConfiguredGroups)
	require.ErrorIs(t, err, kerr.PolicyViolation)
	_, err = change.AppliedToGroup(configs, maxConfiguredGroups)
	require.NoError(t, err, "one that has settings may change them")

	change.Group = strings.Repeat("g", maxConfiguredGroupBytes+1)
	_, err = change.AppliedToGroup(nil, 0)
	require.ErrorIs(t, err, kerr.InvalidRequest)
}
