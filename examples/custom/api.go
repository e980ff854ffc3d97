package main

import "github.com/sluice/sluice/protocol"

// Keys from 10000 up are clear of Kafka's. Sluice frames each message, reads and writes its header,
// and lists these APIs in ApiVersions. The bodies are ours; they use Kafka's types through kbin.
var (
	// Request: mailbox STRING, message STRING. Reply: stored BOOLEAN, false if the server is full.
	putAPI = protocol.API{Key: 10000}

	// Request: mailbox STRING, wait_ms INT32. Reply: message NULLABLE_STRING, null if none came in time.
	takeAPI = protocol.API{Key: 10001}
)
