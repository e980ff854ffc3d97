package topicconfig

import (
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

const (
	// maxNameBytes leaves room in a file name for a dash and a partition number.
	maxNameBytes = 249
	// MaxTopicPartitions is the most that one topic may have.
	MaxTopicPartitions = 10_000
	// MaxPartitions is the most that a cluster may have.
	MaxPartitions = 100_000
)

// CheckName applies Kafka's rules, which allow 249 bytes and make a name safe as one element of a path.
func CheckName(name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return reject.With(kerr.InvalidTopicException, "a topic cannot be named %q", name)
	case len(name) > maxNameBytes:
		return reject.With(kerr.InvalidTopicException,
			"the topic name has %d bytes and the limit is %d", len(name), maxNameBytes)
	case strings.ContainsFunc(name, illegalInName):
		return reject.With(kerr.InvalidTopicException,
			"topic name %.64q may hold only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

// CheckNewName is CheckName for a topic that is to be created.
func CheckNewName(name string, taken bool) error {
	if taken {
		return reject.With(kerr.TopicAlreadyExists, "topic %q already exists", name)
	}
	return CheckName(name)
}

func illegalInName(r rune) bool {
	legal := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
	return !legal
}

// CheckPartitionCount says whether a topic may have so many partitions.
func CheckPartitionCount(count int) error {
	if count < 1 || count > MaxTopicPartitions {
		return reject.With(kerr.InvalidPartitions, "a topic has 1 to %d partitions, not %d", MaxTopicPartitions, count)
	}
	return nil
}

// CheckRoom says whether a cluster that has some partitions may be given more.
func CheckRoom(has, more int) error {
	if has+more > MaxPartitions {
		return reject.With(kerr.PolicyViolation, "the cluster has %d partitions and the limit is %d", has, MaxPartitions)
	}
	return nil
}

// NewID returns a random id for a topic (KIP-516), or for whatever else Kafka names by one.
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
