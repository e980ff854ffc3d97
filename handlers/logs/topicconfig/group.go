package topicconfig

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// A group's settings are stored whether or not it exists, so they have limits of their own.
const maxConfiguredGroups, maxConfiguredGroupBytes = 10_000, 1024

// AppliedToGroup is AppliedTo for a group's settings. Configured is how many groups have any.
func (c Change) AppliedToGroup(configs map[string]string, configured int) (map[string]string, error) {
	next, err := c.AppliedTo(configs)
	switch {
	case len(next) == 0 || len(configs) > 0:
	case len(c.Group) > maxConfiguredGroupBytes:
		return nil, reject.With(kerr.InvalidRequest,
			"a group with settings may have an id of at most %d bytes", maxConfiguredGroupBytes)
	case configured >= maxConfiguredGroups:
		return nil, reject.With(kerr.PolicyViolation, "at most %d groups may have settings", maxConfiguredGroups)
	}
	return next, err
}
