package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

type snapshot struct {
	Version          int64
	ClusterID        string
	Level            int `json:",omitempty"`
	UncleanByDefault bool
	DefaultMinISR    int   `json:",omitempty"`
	Changes          int64 `json:",omitempty"`
	Eras             []era `json:",omitempty"`
	NextProducerID   int64
	Brokers          []Broker
	BrokerConfigs    map[int32]map[string]string
	Groups           []*configuredGroup `json:",omitempty"`
	Topics           []*Topic
	ACLs             []acl.Binding `json:",omitempty"`
	Accounts         *accounts     `json:",omitempty"`
}

// Encode writes the whole Image. Equal images give equal bytes.
func (m *Image) Encode(w io.Writer) error {
	return json.NewEncoder(w).Encode(snapshot{
		Version: m.Version, ClusterID: m.ClusterID, Level: m.level, UncleanByDefault: m.uncleanByDefault,
		DefaultMinISR: m.defaultMinISR, Changes: m.changes, Eras: m.eras, NextProducerID: m.nextProducerID,
		Brokers: m.allBrokers(), BrokerConfigs: m.brokerConfigs, Groups: m.sortedGroups(), Topics: m.SortedTopics(),
		ACLs:     slices.Collect(m.acls.All()),
		Accounts: m.accounts,
	})
}

// Decode is the inverse of Encode.
func Decode(r io.Reader) (*Image, error) {
	var s snapshot
	if err := json.NewDecoder(r).Decode(&s); err != nil {
		return nil, fmt.Errorf("reading a metadata snapshot: %w", err)
	}
	image, err := s.image()
	if err != nil {
		return nil, fmt.Errorf("reading a metadata snapshot: %w", err)
	}
	return image, nil
}

// image checks what the code that reads an Image takes for granted.
func (s *snapshot) image() (*Image, error) {
	if s.Version < 0 || s.NextProducerID < 0 || s.NextProducerID > maxProducerID || len(s.Brokers) > MaxBrokers {
		return nil, errors.New("its version, next producer id or number of brokers is out of range")
	}
	if s.Level > MaxLevel {
		return nil, fmt.Errorf("it is of feature level %d and this node understands only %d", s.Level, MaxLevel)
	}
	d := newDraft(&Image{
		Version: s.Version, ClusterID: s.ClusterID, level: s.Level, uncleanByDefault: s.UncleanByDefault,
		defaultMinISR: s.DefaultMinISR, changes: s.Changes, eras: s.Eras,
		nextProducerID: s.NextProducerID, brokerConfigs: s.BrokerConfigs,
	})
	for _, b := range s.Brokers {
		if err := b.check(); err != nil {
			return nil, err
		}
		if b.Unregistered && !b.Fenced {
			return nil, fmt.Errorf("broker %d is unregistered and not fenced", b.ID)
		}
	}
	d.putBrokers(s.Brokers...)
	if err := d.changeACLs(acl.Change{Create: s.ACLs}); err != nil {
		return nil, err
	}
	d.putGroups(s.Groups...)
	d.accounts = s.Accounts
	for i, t := range s.Topics {
		if t == nil || topicconfig.CheckNewName(t.Name, d.Topic(t.Name) != nil) != nil || t.ID == [16]byte{} || d.TopicByID(t.ID) != nil {
			return nil, fmt.Errorf("topic %d has no valid name and id of its own", i)
		}
		if err := d.checkPartitions(t.Partitions); err != nil {
			return nil, fmt.Errorf("topic %s: %w", t.Name, err)
		}
		d.put(t)
		if d.partitionCount += len(t.Partitions); d.partitionCount > topicconfig.MaxPartitions {
			return nil, fmt.Errorf("it has more than %d partitions", topicconfig.MaxPartitions)
		}
	}
	return d.finish(), nil
}

func (m *Image) checkPartitions(partitions []Partition) error {
	for i, p := range partitions {
		if err := m.checkReplicas(i, p.Replicas); err != nil {
			return err
		}
		switch {
		case without(slices.Concat(p.ISR, p.Adding, p.Removing, p.Eligible, p.Doubtful, p.Unheard), p.Replicas) != nil,
			p.Leader != NoLeader && !p.inSync(p.Leader):
			return fmt.Errorf("partition %d names a broker that is not its replica, or a leader that is not in sync", i)
		case p.Target() == nil || p.Original() == nil:
			return fmt.Errorf("partition %d is being reassigned to or from no replicas", i)
		case p.LeaderEpoch < 0 || p.PartitionEpoch < 0:
			return fmt.Errorf("partition %d has a negative epoch", i)
		}
	}
	return topicconfig.CheckPartitionCount(len(partitions))
}
