package metadata

import (
	"crypto/sha256"
	"math"
	"math/rand/v2"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// NewID returns a random id for a cluster, a directory or a process.
func NewID() [16]byte { return topicconfig.NewID() }

// FormatID returns an id as Kafka writes it.
func FormatID(id [16]byte) string { return topicconfig.FormatID(id) }

// NewEra returns a random id for a controller's changes.
func NewEra() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// DirectoryUUID returns a data directory's id in Kafka's form. It never starts with a dash, which a tool would
// take for a flag.
func DirectoryUUID(id string) string {
	sum := sha256.Sum256([]byte(id))
	sum[0] &= 0x7f
	return FormatID([16]byte(sum[:]))
}
