package clustertest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var directoryLine = regexp.MustCompile(`(?m)^directory\.id=(.*)$`)

// Directory returns the id in the node's meta.properties, once it has written that.
func (n *Node) Directory() (id [16]byte, _ error) {
	properties, err := os.ReadFile(filepath.Join(n.Dir, "meta.properties"))
	if err != nil {
		return id, err
	}
	_, err = base64.RawURLEncoding.Decode(id[:], directoryLine.FindSubmatch(properties)[1])
	return id, err
}

// MoveControl gives the node another address for its control listener. The old one no longer answers.
func (n *Node) MoveControl() {
	move := n.moves.Add(1)
	n.ControlAddr = n.cluster.Network.relay(n.cluster.t, n.ID, Control, func() string {
		if n.moves.Load() != move {
			return ""
		}
		return n.Addr(Control)
	})
}

func explained(code int16, message *string) error {
	if err := kerr.ErrorForCode(code); err == nil || message == nil {
		return err
	}
	return fmt.Errorf("%w: %s", kerr.ErrorForCode(code), *message)
}

// Quorum sends DescribeQuorum.
func (n *Node) Quorum() (state kmsg.DescribeQuorumResponseTopicPartition, _ error) {
	resp, err := Call[*kmsg.DescribeQuorumResponse](n, Control, &kmsg.DescribeQuorumRequest{
		Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
		},
	})
	if err != nil {
		return state, err
	}
	if resp.ErrorCode != 0 {
		return state, explained(resp.ErrorCode, resp.ErrorMessage)
	}
	return resp.Topics[0].Partitions[0], nil
}

// AwaitVoters waits until a node says that these are the voters, each with its present directory and the whole log.
func (c *Cluster) AwaitVoters(asked *Node, voters ...*Node) {
	c.t.Helper()
	c.Await(func() error {
		state, err := asked.Quorum()
		for _, n := range voters {
			directory, _ := n.Directory()
			if !slices.ContainsFunc(state.CurrentVoters, func(v kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
				return v.ReplicaID == n.ID && v.ReplicaDirectoryID == directory && v.LogEndOffset >= state.HighWatermark
			}) {
				return errors.Join(err, fmt.Errorf("node %d is not among %+v", n.ID, state.CurrentVoters))
			}
		}
		if len(state.CurrentVoters) != len(voters) {
			return fmt.Errorf("the voters are %+v", state.CurrentVoters)
		}
		return nil
	})
}

// AddVoter sends AddRaftVoter.
func (n *Node) AddVoter(voter *Node) error {
	directory, err := voter.Directory()
	if err != nil {
		return err
	}
	at := netip.MustParseAddrPort(voter.ControlAddr)
	resp, err := Call[*kmsg.AddRaftVoterResponse](n, Control, &kmsg.AddRaftVoterRequest{
		Version: 1, TimeoutMillis: serverTimeoutMillis, VoterID: voter.ID, VoterDirectoryID: directory,
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: at.Addr().String(), Port: at.Port()}},
	})
	if err != nil {
		return err
	}
	return explained(resp.ErrorCode, resp.ErrorMessage)
}

// RemoveVoter sends RemoveRaftVoter.
func (n *Node) RemoveVoter(voter *Node) error {
	directory, err := voter.Directory()
	if err != nil {
		return err
	}
	resp, err := Call[*kmsg.RemoveRaftVoterResponse](n, Control, &kmsg.RemoveRaftVoterRequest{
		VoterID: voter.ID, VoterDirectoryID: directory,
	})
	if err != nil {
		return err
	}
	return explained(resp.ErrorCode, resp.ErrorMessage)
}

// Unregister sends UnregisterBroker.
func (n *Node) Unregister(id int32) error {
	resp, err := Call[*kmsg.UnregisterBrokerResponse](n, Control, &kmsg.UnregisterBrokerRequest{BrokerID: id})
	if err != nil {
		return err
	}
	return explained(resp.ErrorCode, resp.ErrorMessage)
}

// Reassign sends AlterPartitionReassignments for all of a topic's partitions.
func (n *Node) Reassign(topic string, assignment [][]int32) error {
	moves := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic}
	for index, replicas := range assignment {
		moves.Partitions = append(moves.Partitions,
			kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: int32(index), Replicas: replicas})
	}
	resp, err := Call[*kmsg.AlterPartitionAssignmentsResponse](n, Control, &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: serverTimeoutMillis, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{moves},
	})
	if err != nil {
		return err
	}
	if resp.ErrorCode != 0 {
		return explained(resp.ErrorCode, resp.ErrorMessage)
	}
	for _, p := range resp.Topics[0].Partitions {
		err = errors.Join(err, explained(p.ErrorCode, p.ErrorMessage))
	}
	return err
}

// AwaitMove waits until the workload's topic has been reassigned, and has Finish check the new replicas.
func (w *Workload) AwaitMove(assignment [][]int32) {
	w.cluster.t.Helper()
	w.cluster.awaitBrokers(w.topic, func(states []State) bool {
		return slices.EqualFunc(states, assignment, func(s State, replicas []int32) bool {
			return s.Leader >= 0 && slices.Equal(s.ISR, slices.Sorted(slices.Values(replicas)))
		})
	})
	require.Len(w.cluster.t, assignment, len(w.assignment))
	w.assignment = assignment
}
