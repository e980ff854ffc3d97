package groups

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGroupsSettingsKeepWithinTheServersBounds(t *testing.T) {
	limits := ConsumerLimits{Session: Span{Min: time.Second}}
	require.NoError(t, limits.CheckSettings(map[string]string{sessionSetting: "5001", assignmentSetting: "0"}))
	for reason, settings := range map[string]map[string]string{
		"no setting":         {"share.session.timeout.ms": "45000"},
		"from 1000 to 60000": {sessionSetting: "60001"},
		"whole number":       {heartbeatSetting: "5s"},
		"less than":          {sessionSetting: "5000"},
	} {
		require.ErrorContains(t, limits.CheckSettings(settings), reason)
	}
	narrowed := ConsumerLimits{}.withDefaults()
	assert.Equal(t, 45*time.Second, narrowed.timing(map[string]string{sessionSetting: "5001"}).Session)
}

func TestBadConsumerLimitsAreNamed(t *testing.T) {
	for field, limits := range map[string]ConsumerLimits{
		"Session":    {Session: Span{Min: time.Hour}},
		"Heartbeat":  {Heartbeat: Span{Default: time.Hour}},
		"Assignors":  {Assignors: []string{"sticky"}},
		"MaxMembers": {MaxMembers: -1},
	} {
		_, err := New(Options{Topics: listedTopics{}, Limits: Limits{Consumer: limits}})
		assert.ErrorContains(t, err, "Consumer."+field)
	}
}
