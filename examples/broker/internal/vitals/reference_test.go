package vitals

import (
	"testing"

	"github.com/sluice/sluice/internal/reference"
)

// A test of the whole broker fails if a scrape has a series that is left out here.
func TestTheReferenceDescribesTheSeries(t *testing.T) {
	var list string
	for _, f := range []family{
		buildInfo, featureLevel, metadataVersion, controllerActive, controllerReachable,
		brokerFenced, voterUp, voterLag, partitionsWaiting, partitionsInConflict,
		offline, partitionsLed, underReplicated, underMinISR, replicasHosted, replicasOutOfSync,
		followerExpected, followerMissing, diskFree, diskSize, logFaults,
		logSize, producedBytes, producedRecords, consumedBytes, groupLagRecords, openTransactions, oldestTransaction,
	} {
		list += reference.Series(t, f.desc)
	}
	reference.Check(t, "metrics.md", "## The broker", list)
}
