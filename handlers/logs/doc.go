// Package logs makes a whole Kafka endpoint of anything that can keep a log.
//
// Implement the six methods of [Store], or use [Memory], and give it to [Open]. The [Endpoint]'s
// routes answer every API that producers, consumers, groups and topic tools use, with
// idempotence, transactions, long polls, retention and committed offsets. A server that only takes
// records needs no store: see [Sink]. Package logstest checks a store in one line.
//
// # Writes
//
// A producer is answered, and a consumer sees a record, only once the store's Append has returned.
// There is one Append at a time, and it takes all that has gathered for every log, so even a slow
// store can serve many producers. After an Append, the next lingers until as many batches have
// gathered as were then outstanding, but for no more than half of the time that the last one took,
// and at most 25 ms.
//
// # Failures
//
// A write that has been accepted is sent to the store until it lands, so nothing overtakes it and no
// offset is given out twice. Its producer waits, up to the timeout in its request. Once appends have
// failed for a second, or too many bytes are waiting, new writes are refused. Every such error is one
// that clients retry, and an idempotent producer's retry is recognised. As with Kafka, any other
// producer that retries may write twice, or out of order.
//
// One process owns a store. When a second opens it, the first finds out at its next write, and stops.
//
// # What is stored
//
// Each partition is a log, named by its topic's id and its index, whose chunks are whole record
// batches in Kafka's format. The log "catalog" has the topics, users, quotas and each partition's
// checkpoint, "groups" has the groups and their offsets, and "transactions" has the transactional ids.
// If ACLs are on, "acls" has those. These logs are rewritten and trimmed as they grow. Start-up reads
// them whole, and about 8 MiB at most of each partition.
//
// A compacted topic keeps every record. Retention stops at the oldest open transaction.
//
// # Your own replication
//
// A server that replicates its own logs can share the rules without the store. They are in packages
// recordapi, topicapi, topicconfig, userapi and producers below this one, and in packages groups,
// transactions and acl beside it.
package logs
