package group

// EachOffset visits every committed offset of a topic that still exists.
func (s *Shard) EachOffset(visit func(id, topic string, partition int32, offset int64)) {
	for _, g := range s.groups {
		for at, o := range g.offsets {
			if !s.orphaned(at, o) {
				visit(g.id, at.topic, at.partition, o.offset)
			}
		}
	}
}
