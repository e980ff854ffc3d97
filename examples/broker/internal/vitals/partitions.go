package vitals

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
)

var (
	partitionsLed   = gauge("sluice_partitions_led", "Partitions that this node leads.")
	underReplicated = gauge("sluice_partitions_under_replicated",
		"Partitions led here that have a replica out of sync.")
	underMinISR = gauge("sluice_partitions_under_min_isr", "Partitions led here that refuse writes with acks=all.")
	offline     = gauge("sluice_partitions_offline",
		"Partitions with no leader. The controller counts them or, if there is none, the running broker with the lowest id.")
	replicasHosted    = gauge("sluice_replicas", "Replicas assigned to this node.")
	replicasOutOfSync = gauge("sluice_replicas_out_of_sync", "Replicas on this node that are not in sync.")

	followerExpected = gauge("sluice_follower_expected_bytes",
		"The size of the logs led here that this broker follows.", "broker")
	followerMissing = gauge("sluice_follower_missing_bytes", "Roughly how much of the logs led here this broker has yet to copy.", "broker")
	logFaults       = counter("sluice_log_faults_total", "Failed writes and syncs of logs, and findings of damage.")
)

// A tally is one node's share of the partitions. Each is counted by its leader, so the nodes' figures add up.
type tally struct{ led, underReplicated, underMinISR, hosted, outOfSync int64 }

func (v *Vitals) collectPartitions(out chan<- prometheus.Metric, image *metadata.Image, isController bool) {
	found := tallyFor(v.node.ID, image, v.node.MinISR)
	out <- partitionsLed.of(found.led)
	out <- underReplicated.of(found.underReplicated)
	out <- underMinISR.of(found.underMinISR)
	out <- replicasHosted.of(found.hosted)
	out <- replicasOutOfSync.of(found.outOfSync)

	var leaderless int64
	if isController {
		leaderless = countOffline(image, nil)
	} else if v.peers != nil && !v.node.Member.HasController() {
		if peers := v.peers.latest(); peers.standsIn {
			leaderless = countOffline(image, peers.gone)
		}
	}
	out <- offline.of(leaderless)
}

func tallyFor(id int32, image *metadata.Image, defaultMinISR int) (found tally) {
	for t := range image.Topics() {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if !slices.Contains(p.Replicas, id) {
				continue
			}
			found.hosted++
			if !slices.Contains(p.ISR, id) {
				found.outOfSync++
			}
			if p.Leader != id {
				continue
			}
			found.led++
			if len(p.ISR) >= len(p.Replicas)-len(p.Adding) { // as in Kafka, a move alone raises no alarm
				continue
			}
			found.underReplicated++
			if len(p.ISR) < minISR(t, p, defaultMinISR) {
				found.underMinISR++
			}
		}
	}
	return found
}

// minISR is the controller's figure. At the first feature level it has none, and each leader goes by the settings.
func minISR(t *metadata.Topic, p *metadata.Partition, fallback int) int {
	if p.MinISR > 0 {
		return p.MinISR
	}
	if own, err := strconv.Atoi(strings.TrimSpace(t.Configs["min.insync.replicas"])); err == nil {
		fallback = own
	}
	return min(fallback, len(p.Replicas)-len(p.Adding))
}

// countOffline includes the partitions whose leaders have gone with no controller there to record it.
func countOffline(image *metadata.Image, gone map[int32]bool) (count int64) {
	topics := image.UnsettledTopics()
	if gone != nil {
		topics = image.Topics()
	}
	for t := range topics {
		for i := range t.Partitions {
			if leader := t.Partitions[i].Leader; leader == metadata.NoLeader || gone[leader] {
				count++
			}
		}
	}
	return count
}

// collectReplication leaves out fenced followers, of whose logs nothing is known.
func collectReplication(out chan<- prometheus.Metric, image *metadata.Image, census replica.Census) {
	out <- logFaults.of(census.LogFaults)
	for id, backlog := range census.Followers {
		if b, known := image.Broker(id); known && !b.Fenced {
			out <- followerExpected.of(backlog.ExpectedBytes, idLabel(id))
			out <- followerMissing.of(backlog.MissingBytes, idLabel(id))
		}
	}
}
