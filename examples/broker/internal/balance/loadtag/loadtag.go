// Package loadtag carries a replica's traffic in DescribeLogDirs replies. Kafka's APIs report only
// sizes and offsets, so the counters travel in a tagged field (KIP-482), which other clients skip.
package loadtag

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	tag  = 10_000 // far above any that Kafka has assigned
	size = 16
)

// Load counts bytes of record batches since the broker's process opened the replica, so a rate
// takes two samples, and a counter that falls has started again.
type Load struct {
	Appended int64 // as the leader or as a follower
	Consumed int64 // sent to consumers, and not to followers
}

// Put adds the load to a partition of a reply. It is sent from version 2 on.
func Put(p *kmsg.DescribeLogDirsResponseDirTopicPartition, load Load) {
	value := binary.BigEndian.AppendUint64(make([]byte, 0, size), uint64(load.Appended))
	p.UnknownTags.Set(tag, binary.BigEndian.AppendUint64(value, uint64(load.Consumed)))
}

// Get returns the load in a partition of a reply, if its broker sent one.
func Get(p *kmsg.DescribeLogDirsResponseDirTopicPartition) (load Load, ok bool) {
	p.UnknownTags.Each(func(key uint32, value []byte) {
		if key == tag && len(value) >= size { // a later release may add counters
			load, ok = Load{Appended: int64(binary.BigEndian.Uint64(value)), Consumed: int64(binary.BigEndian.Uint64(value[8:]))}, true
		}
	})
	return load, ok
}
