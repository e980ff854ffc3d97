// Package interop runs the mainstream Kafka clients against the broker. Start it with run.sh.
//
// Each program under clients wraps a library in the same commands:
//
//	LIBRARY ADDR create   TOPIC PARTITIONS
//	LIBRARY ADDR produce  TOPIC CODEC
//	LIBRARY ADDR consume  TOPIC GROUP
//	LIBRARY ADDR read     TOPIC PARTITION,...
//	LIBRARY ADDR transact TOPIC NAME
//	LIBRARY ADDR attempt  TOPIC FEATURE
//
// produce sends each line of its input, "key:value", with the header codec=CODEC, and succeeds if all
// were sent. An empty value is null. consume prints "partition key:value codec=CODEC" for each record,
// with NULL for null, until it gets SIGTERM. Then it closes, which commits. read prints the same for
// one partition after another, with no group, each up to the key "end", and exits at the first error. It sets a
// short wait for fetches. attempt, which only some have, uses a feature that the broker lacks or withholds.
//
// transact takes a step for each line of its input, prints the line once it is done, and exits at the first error.
// The steps are "begin", "commit", "abort", a "key:value" to send, and "offset". That reads one record as a member of
// a group, and adds its offset to the transaction. NAME is the transactional id, the group and the topic that it reads.
//
// If CA_FILE is set, they log in over SASL_SSL with SCRAM-SHA-512, as SASL_USER with SASL_PASSWORD.
// A group's member reads only what is committed if READ_COMMITTED is set, and uses KIP-848 if NEW_PROTOCOL is.
// Java takes its level for zstd from ZSTD_LEVEL, if that is set.
// A new group starts at the earliest offset. Every other setting is the library's default.
//
// Counter.java and Worker.java are instead applications, of Kafka Streams and Kafka Connect.
package interop
