package differ

import "github.com/twmb/franz-go/pkg/kmsg"

func (s *sequence) groupNames() []string {
	if s.consumers == nil {
		return nil
	}
	return []string{s.classic[0].name, s.classic[1].name, s.consumers.name}
}

func (s *sequence) group() string { return pick(s, s.groupNames()...) }

func (s *sequence) findCoordinator() {
	req := &kmsg.FindCoordinatorRequest{Version: s.version(kmsg.FindCoordinator), CoordinatorType: mostly[int8](s, groupKey, 3, -1)}
	key := s.group
	if len(s.producers) > 0 && req.Version > 0 && s.chance(40) {
		req.CoordinatorType, key = transactionKey, func() string { return s.transactor().name }
	}
	req.CoordinatorKey, req.CoordinatorKeys = key(), some(s, key)
	if !s.several && s.odd() {
		req.CoordinatorKey, req.CoordinatorKeys = "", append(req.CoordinatorKeys, "")
	}
	send(s, req)
}

func (s *sequence) describeGroups() {
	send(s, &kmsg.DescribeGroupsRequest{
		Version: s.version(kmsg.DescribeGroups), Groups: some(s, s.group), IncludeAuthorizedOperations: s.chance(50),
	})
}

func (s *sequence) listGroups() {
	req := &kmsg.ListGroupsRequest{Version: s.version(kmsg.ListGroups)}
	if s.chance(40) {
		req.StatesFilter = some(s, func() string {
			return mostly(s, pick(s, "Stable", "Empty", "CompletingRebalance", "Reconciling"), "STABLE", " empty ", "", "unknown")
		})
	}
	if s.chance(40) {
		req.TypesFilter = some(s, func() string { return mostly(s, pick(s, "classic", "consumer"), "Classic", "share", "") })
	}
	send(s, req)
}

func (s *sequence) deleteGroups() {
	send(s, &kmsg.DeleteGroupsRequest{Version: s.version(kmsg.DeleteGroups), Groups: some(s, s.group)})
}

// dropPhantom deletes the empty group that Kafka may be left with after a request that stored nothing.
func (s *sequence) dropPhantom(name string) {
	var states pair[*kmsg.DescribeGroupsResponse]
	s.onBoth(func(side int, l *link) (err error) {
		states[side], err = query(s.ctx, l, &kmsg.DescribeGroupsRequest{Groups: []string{name}})
		return err
	})
	if !mentions(states[0], "Empty") || !mentions(states[1], "Dead") {
		return
	}
	all := []kmsg.OffsetFetchRequestGroup{{Group: name, MemberEpoch: -1}}
	offsets, err := query(s.ctx, s.links[0], &kmsg.OffsetFetchRequest{Group: name, Groups: all})
	s.must(err)
	if len(offsets.Topics) == 0 && (len(offsets.Groups) == 0 || len(offsets.Groups[0].Topics) == 0) {
		s.report.excuse(phantomGroup)
		tidy(s, s.links[0], &kmsg.DeleteGroupsRequest{Groups: []string{name}})
	}
}
