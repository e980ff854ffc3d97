package differ

import "github.com/twmb/franz-go/pkg/kmsg"

// Those of these that could change a cluster name a node, a feature or a cluster id that it does not have.
var clusterMoves = []move{
	{kmsg.ApiVersions, 1, reads, (*sequence).apiVersions},
	{kmsg.DescribeCluster, 1, reads, (*sequence).describeCluster},
	{kmsg.DescribeLogDirs, 1, reads, (*sequence).describeLogDirs},
	{kmsg.AlterReplicaLogDirs, 1, reads, (*sequence).alterLogDirs},
	{kmsg.ElectLeaders, 1, reads, (*sequence).electLeaders},
	{kmsg.AlterPartitionAssignments, 1, reads, (*sequence).reassign},
	{kmsg.ListPartitionReassignments, 1, reads, (*sequence).listReassignments},
	{kmsg.DescribeQuorum, 1, reads, (*sequence).describeQuorum},
	{kmsg.AddRaftVoter, 1, reads, (*sequence).addVoter},
	{kmsg.RemoveRaftVoter, 1, reads, (*sequence).removeVoter},
	{kmsg.UnregisterBroker, 1, reads, (*sequence).unregisterBroker},
	{kmsg.UpdateFeatures, 1, reads, (*sequence).updateFeatures},
	{kmsg.SASLHandshake, 1, reads, (*sequence).handshake},
	{kmsg.SASLAuthenticate, 1, reads, (*sequence).authenticate},
}

func (s *sequence) apiVersions() {
	req := kmsg.NewPtrApiVersionsRequest()
	req.Version = s.version(kmsg.ApiVersions)
	req.ClientSoftwareName, req.ClientSoftwareVersion = mostly(s, "sluice-conform", "", "a b", "-a"), mostly(s, "1.0", "", "1_0")
	send(s, req)
}

func (s *sequence) describeCluster() {
	send(s, &kmsg.DescribeClusterRequest{
		Version: s.version(kmsg.DescribeCluster), IncludeClusterAuthorizedOperations: s.chance(50),
		EndpointType: mostly[int8](s, 1, 0, 2, 3), IncludeFencedBrokers: s.chance(50),
	})
}

func (s *sequence) describeLogDirs() {
	req := &kmsg.DescribeLogDirsRequest{Version: s.version(kmsg.DescribeLogDirs)}
	if s.chance(80) {
		req.Topics = some(s, func() kmsg.DescribeLogDirsRequestTopic {
			t := s.topic()
			return kmsg.DescribeLogDirsRequestTopic{Topic: t.name, Partitions: s.partitions(t)}
		})
	}
	send(s, req)
}

// alterLogDirs names a server's only directory, so that nothing moves, or one that it does not have.
func (s *sequence) alterLogDirs() {
	dir, t := "/"+s.prefix, s.topic()
	if s.offers(kmsg.DescribeLogDirs) && !s.odd() {
		if resp, _ := send(s, &kmsg.DescribeLogDirsRequest{Version: s.version(kmsg.DescribeLogDirs)}); len(resp.Dirs) == 1 {
			dir = resp.Dirs[0].Dir
		}
	}
	topics := []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: t.name, Partitions: s.partitions(t)}}
	dirs := []kmsg.AlterReplicaLogDirsRequestDir{{Dir: dir, Topics: topics}}
	send(s, &kmsg.AlterReplicaLogDirsRequest{Version: s.version(kmsg.AlterReplicaLogDirs), Dirs: dirs})
}

func (s *sequence) electLeaders() {
	req := &kmsg.ElectLeadersRequest{Version: s.version(kmsg.ElectLeaders), ElectionType: mostly(s, int8(s.IntN(2)), 2), TimeoutMillis: s.timeout()}
	req.Topics = some(s, func() kmsg.ElectLeadersRequestTopic { // never null, which means every topic
		t := s.topic()
		return kmsg.ElectLeadersRequestTopic{Topic: t.name, Partitions: s.partitions(t)}
	})
	send(s, req)
}

// reassign asks for what a partition has already, or cannot have.
func (s *sequence) reassign() {
	req := &kmsg.AlterPartitionAssignmentsRequest{
		Version: s.version(kmsg.AlterPartitionAssignments), TimeoutMillis: s.timeout(), AllowReplicationFactorChange: s.chance(50),
	}
	req.Topics = some(s, func() kmsg.AlterPartitionAssignmentsRequestTopic {
		t := s.topic()
		entry := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: t.name}
		for _, partition := range s.partitions(t) {
			p := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: partition, Replicas: mostly(s, s.replicas(), nil)}
			if s.several && t.name == s.prefix+"u" {
				p.Replicas = []int32{s.neighbour()}
			}
			entry.Partitions = append(entry.Partitions, p)
		}
		return entry
	})
	send(s, req)
}

func (s *sequence) listReassignments() {
	req := &kmsg.ListPartitionReassignmentsRequest{Version: s.version(kmsg.ListPartitionReassignments), TimeoutMillis: s.timeout()}
	if t := s.topic(); s.chance(70) {
		req.Topics = []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: t.name, Partitions: s.partitions(t)}}
	}
	send(s, req)
}

func (s *sequence) describeQuorum() {
	partitions := []kmsg.DescribeQuorumRequestTopicPartition{{Partition: mostly[int32](s, 0, 1, -1)}}
	topics := []kmsg.DescribeQuorumRequestTopic{{Topic: mostly(s, "__cluster_metadata", s.topic().name), Partitions: partitions}}
	send(s, &kmsg.DescribeQuorumRequest{Version: s.version(kmsg.DescribeQuorum), Topics: mostly(s, topics, nil)})
}

// addVoter gives no address, so even a server that ignored the cluster id would have no one to add.
func (s *sequence) addVoter() {
	send(s, &kmsg.AddRaftVoterRequest{
		Version: s.version(kmsg.AddRaftVoter), ClusterID: &s.prefix, TimeoutMillis: patient,
		VoterID: mostly[int32](s, noNode, -1), VoterDirectoryID: [16]byte{1}, AckWhenCommitted: s.chance(50),
	})
}

func (s *sequence) removeVoter() {
	send(s, &kmsg.RemoveRaftVoterRequest{
		Version: s.version(kmsg.RemoveRaftVoter), ClusterID: &s.prefix, VoterID: mostly[int32](s, noNode, -1), VoterDirectoryID: [16]byte{1},
	})
}

func (s *sequence) unregisterBroker() {
	send(s, &kmsg.UnregisterBrokerRequest{Version: s.version(kmsg.UnregisterBroker), BrokerID: mostly[int32](s, noNode, -1)})
}

func (s *sequence) updateFeatures() {
	req := &kmsg.UpdateFeaturesRequest{Version: s.version(kmsg.UpdateFeatures), TimeoutMillis: patient, ValidateOnly: true}
	req.FeatureUpdates = some(s, func() kmsg.UpdateFeaturesRequestFeatureUpdate {
		update := kmsg.UpdateFeaturesRequestFeatureUpdate{
			Feature: s.prefix, MaxVersionLevel: mostly[int16](s, 1, -1, 99), UpgradeType: mostly[int8](s, 1, 0, 2, 3),
		}
		if req.Version > 0 && s.chance(70) { // which can ask only to validate
			update.Feature = "group.version"
		}
		return update
	})
	send(s, req)
}

// handshake and authenticate come after the login, and offer no credentials.
func (s *sequence) handshake() {
	send(s, &kmsg.SASLHandshakeRequest{Version: s.version(kmsg.SASLHandshake), Mechanism: pick(s, "UNKNOWN", "")})
	s.hangUp()
}

func (s *sequence) authenticate() {
	send(s, &kmsg.SASLAuthenticateRequest{Version: s.version(kmsg.SASLAuthenticate)})
	s.hangUp()
}

func (s *sequence) hangUp() {
	for _, l := range s.links {
		l.close()
	}
}
