package groups

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups/internal/group"
)

const (
	firstDescribeWithNotFound = 6 // KIP-1043

	// maxFilters is several times the number of states, and of types, that there are.
	maxFilters = 64
)

func (c *Coordinator) list(
	_ context.Context, _ *handlers.Call, req *kmsg.ListGroupsRequest, resp *kmsg.ListGroupsResponse,
) error {
	if max(len(req.StatesFilter), len(req.TypesFilter)) > maxFilters {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return nil
	}
	for _, s := range c.shards.All() {
		_, err := s.Run(func(groups *group.Shard, _ time.Time) *kerr.Error {
			resp.Groups = append(resp.Groups, groups.List()...)
			return nil
		})
		if err != nil && err != kerr.NotCoordinator {
			resp.ErrorCode, resp.Groups = err.Code, nil
			return nil
		}
	}
	for i, state := range req.StatesFilter {
		req.StatesFilter[i] = strings.TrimSpace(state)
	}
	resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool {
		return !passes(req.StatesFilter, g.GroupState) || !passes(req.TypesFilter, g.GroupType)
	})
	slices.SortFunc(resp.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
	return nil
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool {
		return strings.EqualFold(wanted, value)
	})
}

func (c *Coordinator) describe(
	_ context.Context, call *handlers.Call, req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse,
) error {
	if err := checkEntries(len(req.Groups)); err != nil {
		return err
	}
	for _, id := range distinctIDs(req.Groups) {
		answer := kmsg.NewDescribeGroupsResponseGroup()
		answer.Group = id
		_, err := c.withGroup(id, func(groups *group.Shard, _ time.Time) *kerr.Error {
			if !groups.Describe(&answer) && req.Version >= firstDescribeWithNotFound {
				answer.ErrorMessage = new("no classic group has this id")
				return kerr.GroupIDNotFound
			}
			return nil
		})
		if err != nil {
			answer.ErrorCode = err.Code
		} else if req.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = acl.Operations(acl.RightsOf(call), acl.Group(id))
		}
		resp.Groups = append(resp.Groups, answer)
	}
	return nil
}

func (c *Coordinator) deleteGroups(
	ctx context.Context, call *handlers.Call, req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse,
) error {
	if err := checkEntries(len(req.Groups)); err != nil {
		return err
	}
	ids := distinctIDs(req.Groups)
	resp.Groups = make([]kmsg.DeleteGroupsResponseGroup, len(ids))
	outcomes := make([]outcome, len(ids))
	for i, id := range ids {
		resp.Groups[i].Group = id
		stored, err := c.withGroup(id, func(groups *group.Shard, _ time.Time) *kerr.Error { return groups.Delete(id) })
		outcomes[i] = outcome{Barrier: stored, Err: err, Refuse: func(err *kerr.Error) {
			resp.Groups[i].ErrorCode = err.Code
		}}
	}
	return c.reply(ctx, call, outcomes...)
}

func distinctIDs(ids []string) []string { return distinct(ids, func(id string) string { return id }) }
