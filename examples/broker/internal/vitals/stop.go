package vitals

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// maxListed is how many partitions the objections name.
const maxListed = 20

// ObjectionsToStopping says why the node should not be stopped now, or returns nil if it can be. It counts
// only on nodes that the controller hears from after the call, so it objects if there is no controller.
func (v *Vitals) ObjectionsToStopping(ctx context.Context) []string {
	present, image, err := v.channel.TakeAttendance(ctx)
	if err != nil {
		return []string{"cannot tell: " + err.Error()}
	}
	return slices.Concat(quorumObjection(v.node.ID, present, image), partitionObjections(v.node.ID, present, image))
}

// quorumObjection takes a node that is about to be given a vote to have one, as it may by the time it stops.
func quorumObjection(id int32, present controller.Attendance, image *metadata.Image) []string {
	voters := len(present.Voters)
	if slices.Contains(present.Learners, id) {
		voters++
	} else if !slices.Contains(present.Voters, id) {
		return nil
	}
	left, majority := 0, voters/2+1
	for _, voter := range present.PresentVoters {
		if b, _ := image.Broker(voter); voter != id && (!b.ShuttingDown || b.Fenced) {
			left++
		}
	}
	if left >= majority {
		return nil
	}
	return []string{fmt.Sprintf("the quorum would have %d of its %d voters and needs %d", left, voters, majority)}
}

func partitionObjections(id int32, present controller.Attendance, image *metadata.Image) (objections []string) {
	stays := map[int32]bool{}
	for _, other := range present.PresentBrokers {
		b, known := image.Broker(other)
		stays[other] = known && b.Active() && other != id
	}
	harmed := 0
	for _, t := range image.SortedTopics() {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			left := countIf(p.ISR, stays)
			if !slices.Contains(p.ISR, id) || left >= max(p.MinISR, 1) {
				continue
			}
			if harmed++; harmed <= maxListed {
				objections = append(objections, fmt.Sprintf("%s-%d %s", t.Name, i, describeHarm(left, p.MinISR)))
			}
		}
	}
	if harmed > maxListed {
		objections = append(objections, fmt.Sprintf("and %d more partitions", harmed-maxListed))
	}
	return objections
}

func countIf(ids []int32, wanted map[int32]bool) (count int) {
	for _, id := range ids {
		if wanted[id] {
			count++
		}
	}
	return count
}

func describeHarm(left, minISR int) string {
	if left == 0 {
		return "would go offline"
	}
	return fmt.Sprintf("would have %d in sync and min.insync.replicas is %d", left, minISR)
}
