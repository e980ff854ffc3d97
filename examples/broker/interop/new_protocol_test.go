package interop

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

const newProtocol = "NEW_PROTOCOL=1"

func TestTheNewGroupProtocol(t *testing.T) {
	onEachServer(t, those(func(c client) bool { return c.newProtocol }), func(s *session, restart func()) {
		s.env = []string{newProtocol}
		s.rebalance()
		restart()
		s.roundTrip("none") // and sees none of the earlier records
	})
}

// newProtocolShares fails for a classic group, so a client that falls back to that does not pass.
func newProtocolShares(ctx context.Context, observer *kadm.Client, group string) (shares []int, _ error) {
	groups, err := observer.DescribeConsumerGroups(ctx, group)
	for _, m := range groups[group].Members {
		for _, assigned := range m.Assignment {
			shares = append(shares, len(assigned))
		}
	}
	return shares, errors.Join(err, groups[group].Err)
}
