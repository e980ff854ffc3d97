package planes

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDescriptorsAreSharedOutAsDocumented(t *testing.T) {
	assert.Equal(t, descriptorShares{data: 32, spare: 8, control: 8}, shareDescriptors(128, 3))
	assert.Equal(t, descriptorShares{data: 56_272, spare: 1024, control: 4096}, shareDescriptors(65_536, 3))
	for limit := 1; limit < 1<<30; limit += limit/7 + 1 {
		shares := shareDescriptors(limit, 3)
		assert.Positive(t, min(shares.data, shares.control), limit)
		if limit >= 16 {
			assert.Greater(t, limit-shares.data-shares.spare-shares.control, min(limit/4, 4096), limit)
		}
	}
}
