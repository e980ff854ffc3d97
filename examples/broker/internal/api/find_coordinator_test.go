package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFindCoordinator(t *testing.T) {
	f := newFixture(t)
	f.eachVersion(t, kmsg.FindCoordinator, 0, func(t *testing.T, version int16) {
		for kind, subject := range []string{"consumer groups", "transactions"} {
			req := &kmsg.FindCoordinatorRequest{Version: version, CoordinatorType: int8(kind), CoordinatorKey: "k", CoordinatorKeys: []string{"k"}}
			resp, err := req.RequestWith(t.Context(), f.server)
			require.NoError(t, err)
			code, message := resp.ErrorCode, resp.ErrorMessage
			if version >= 4 {
				require.Len(t, resp.Coordinators, 1)
				assert.Equal(t, "k", resp.Coordinators[0].Key)
				code, message = resp.Coordinators[0].ErrorCode, resp.Coordinators[0].ErrorMessage
			}
			requireCode(t, kerr.UnsupportedVersion, code)
			if version >= 1 {
				assert.Contains(t, *message, subject+" are not supported")
			}
		}
	})
}
