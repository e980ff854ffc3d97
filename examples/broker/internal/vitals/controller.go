package vitals

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// silentElections is how many election timeouts a voter may be silent for and still count as up.
const silentElections = 4

var (
	brokerFenced = gauge("sluice_broker_fenced",
		"On the controller, 1 if this broker is down or not caught up.", "broker")
	voterUp  = gauge("sluice_voter_up", "On the controller, 1 if this voter has answered recently.", "voter")
	voterLag = gauge("sluice_voter_lag_entries",
		"On the controller, the entries of its log that this voter is not known to hold.", "voter")
	partitionsWaiting = gauge("sluice_partitions_waiting",
		"On the controller, the partitions that have no leader because this broker may hold more records.", "broker")
	partitionsInConflict = gauge("sluice_partitions_in_conflict",
		"On the controller, the partitions that have no leader because their replicas' logs have diverged.")
)

func (v *Vitals) collectController(out chan<- prometheus.Metric, image *metadata.Image) {
	var conflicts int64
	waiting := map[int32]int64{}
	for _, wait := range image.Waits() {
		for _, id := range wait.For {
			waiting[id]++
		}
		if wait.Conflict {
			conflicts++
		}
	}
	out <- partitionsInConflict.of(conflicts)
	for _, b := range image.Brokers() {
		out <- partitionsWaiting.of(waiting[b.ID], idLabel(b.ID))
		out <- brokerFenced.whether(b.Fenced, idLabel(b.ID))
	}
	for _, voter := range v.node.Voter.Progress() {
		out <- voterUp.whether(time.Since(voter.Heard) < silentElections*v.node.ElectionTimeout, idLabel(voter.ID))
		out <- voterLag.of(int64(voter.Lag), idLabel(voter.ID))
	}
}
