package group

import "unicode/utf16"

// OffsetsTopic holds every group's offsets and membership. Only the brokers write to it.
const OffsetsTopic = "__consumer_offsets"

// PartitionFor returns the partition of OffsetsTopic whose leader coordinates a group. It is Kafka's
// choice, made from Java's hash of the id, so tools that compute it agree.
func PartitionFor(id string, partitions int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(id)) {
		hash = 31*hash + int32(unit)
	}
	return max(hash, -hash, 0) % int32(partitions) // the least int32 is its own negation
}
