package metadata

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGroupsSettingsAreInTheSnapshotUntilTheLastIsDeleted(t *testing.T) {
	c := comparingCluster(t)
	before := c.Image
	set := func(value *string) *Image {
		result := c.do(Command{AlterConfigs: []ConfigChange{{Group: "g", Values: map[string]*string{"name": value}}}})
		require.Equal(t, []Refusal{{}}, result.Items)
		restored, err := Decode(strings.NewReader(encoded(t, c.Image)))
		require.NoError(t, err)
		return restored
	}
	assert.Equal(t, map[string]string{"name": "1"}, set(new("1")).GroupConfigs("g"))
	assert.Empty(t, before.ConfiguredGroups(), "an image never changes")
	assert.Empty(t, set(nil).ConfiguredGroups())
}
