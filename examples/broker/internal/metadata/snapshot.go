package metadata

import (
	"encoding/json"
	"fmt"
	"io"
)

type snapshot struct {
	Version          int64
	ClusterID        string
	UncleanByDefault bool
	NextProducerID   int64
	Brokers          []Broker
	BrokerConfigs    map[int32]map[string]string
	Topics           []*Topic
}

// Encode writes the whole Image. Equal images give equal bytes.
func (m *Image) Encode(w io.Writer) error {
	return json.NewEncoder(w).Encode(snapshot{m.Version, m.ClusterID, m.uncleanByDefault, m.nextProducerID, m.Brokers(), m.brokerConfigs, m.SortedTopics()})
}

// Decode is the inverse of Encode.
func Decode(r io.Reader) (*Image, error) {
	var s snapshot
	if err := json.NewDecoder(r).Decode(&s); err != nil {
		return nil, fmt.Errorf("reading a metadata snapshot: %w", err)
	}
	d := newDraft(&Image{Version: s.Version, ClusterID: s.ClusterID, uncleanByDefault: s.UncleanByDefault, nextProducerID: s.NextProducerID, brokerConfigs: s.BrokerConfigs})
	d.putBrokers(s.Brokers...)
	for i, t := range s.Topics {
		if t == nil || ValidateName(t.Name) != nil {
			return nil, fmt.Errorf("reading a metadata snapshot: topic %d has no valid name", i)
		}
		d.put(t)
		d.partitionCount += len(t.Partitions)
	}
	return d.Image, nil
}
