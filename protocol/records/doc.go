// Package records reads, checks, builds and rewrites Kafka's record batches, in every codec.
//
// A [Batch] is the bytes themselves, as they travel in Produce and Fetch and as they lie in a segment file.
// Where it comes from decides how to get one:
//
//   - From a producer, use [Validate]. It applies Kafka's rules, and refuses what a consumer could not read.
//   - From storage or a Fetch reply, use [Batches] for a run of them, or [Parse] for one.
//   - From your own records, use [Build].
//
// [Batch.Records] reads a batch, [Batch.Rewrite] edits its records and [Batch.Filter] removes some.
//
// A transaction ends with a [Marker], which is a batch of its own.
//
// No batch is decompressed to more than [MaxInflatedBytes], and a [Budget] bounds the total for a
// request. A bad batch gives an [*Error], which has the code to answer with and names the records at fault.
//
// Only message format 2 is supported, as in Kafka 4. Times are in Unix milliseconds.
package records
