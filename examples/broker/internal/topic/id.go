package topic

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// An ID tells a topic from an earlier one of the same name (KIP-516).
// Its text form is Kafka's: unpadded URL-safe base64.
type ID [16]byte

// NewID returns a random id.
func NewID() ID {
	for {
		var id ID
		rand.Read(id[:])
		if id.String()[0] != '-' { // command-line tools would take it for a flag
			return id
		}
	}
}

func (id ID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%.64q is not 16 bytes in base64", text)
	}
	*id = ID(raw)
	return nil
}
