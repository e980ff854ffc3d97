// Command broker is a replicated Kafka broker built on Sluice's public API. The pages in docs/running say how to
// run it.
//
// Kafka's rules come from the library, and main.go only reads the command line. The rest is under internal. Start
// with package node, which puts the other parts together from the settings.
//
// Requests from clients arrive in api:
//
//	api                 the metadata behind handlers/logs/topicapi, and the APIs that only this broker has
//	api/recordapi       the replicas behind handlers/logs/recordapi
//	api/journals        an internal topic's partitions as a coordinator's journals
//	api/groupstore      the library's group coordinator, on __consumer_offsets
//	api/txnstore        its transaction coordinator, on __transaction_state
//
// The voters replicate the cluster's metadata with Raft, and every node follows it:
//
//	cluster/metadata    the state machine, with no IO
//	cluster/controller  registration, fencing and proposals, on the voter that leads
//	cluster/quorum      Raft, and its transport over the control plane
//	cluster/member      a node's side: heartbeats, metadata updates and finding the controller
//	cluster/rpc         typed calls from one node to another
//
// Records are replicated as in Kafka, by followers that fetch from leaders over the data plane:
//
//	replica             leaders, followers, the high watermark, the in-sync replicas and repairs
//	storage/commitlog   one partition's segments, with retention, compaction and recovery
//	storage/datadir     the data directory's lock, format version and layout
//	storage/aside       records that had to be cut from a log
//	storage/durable     syncs, and atomic writes of small files
//
// The other parts serve operators and tests:
//
//	tuning              the file's settings, with those in the metadata laid over them
//	vitals              the Prometheus series, and whether the node can be stopped
//	balance             "broker balance", whose planner is balance/balancer
//	healthcmd           "broker health"
//	testkit             clusters of real processes, faulty disks and checks of their histories
package main
