// Package protocol is the Kafka wire format as a server sees it: frames, headers, request decoding
// and reply encoding. It opens no sockets and starts no goroutines.
//
// Handlers need [API] and [FileRegion], and [DecodeRequest] for a body that a raw route has received.
package protocol

import (
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// API describes one kind of request and the versions of it that are served.
type API struct {
	// Key identifies the API on the wire. Number your own from 10000 up, clear of Kafka's.
	Key int16

	// MinVersion and MaxVersion bound the versions served, both inclusive.
	MinVersion, MaxVersion int16

	// Flexible reports whether a version's headers carry tagged fields (KIP-482). Nil means
	// Kafka's rule for one of Kafka's keys, and never for any other key.
	Flexible func(version int16) bool
}

// IsFlexible reports whether the request header of a version carries tagged fields.
func (a API) IsFlexible(version int16) bool {
	if a.Flexible != nil {
		return a.Flexible(version)
	}
	if a.Key < 0 || a.Key > kmsg.MaxKey {
		return false
	}
	first := firstFlexibleVersions()[a.Key]
	return first >= 0 && version >= first
}

// Name returns Kafka's name for the API, or "Key" and the number for any other.
func (a API) Name() string {
	if kmsg.RequestForKey(a.Key) != nil {
		return kmsg.NameForKey(a.Key)
	}
	return fmt.Sprintf("Key%d", a.Key)
}

// firstFlexibleVersions has an entry for each key that kmsg knows, -1 where no version is flexible.
var firstFlexibleVersions = sync.OnceValue(func() []int16 {
	table := make([]int16, kmsg.MaxKey+1)
	for key := range table {
		table[key] = -1
		req := kmsg.RequestForKey(int16(key))
		if req == nil {
			continue
		}
		for version := req.MaxVersion(); version >= 0; version-- {
			if req.SetVersion(version); req.IsFlexible() {
				table[key] = version
			}
		}
	}
	return table
})
