package metadata

import (
	"crypto/rand"
	"encoding/base64"
)

// NewID returns a random id for a topic (KIP-516), a cluster, a directory or a process.
func NewID() [16]byte {
	for {
		var id [16]byte
		rand.Read(id[:])
		if FormatID(id)[0] != '-' { // command-line tools would take it for a flag
			return id
		}
	}
}

// FormatID returns an id as Kafka writes it.
func FormatID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }
