package metrics_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/reference"
	"github.com/sluice/sluice/planes/metrics"
)

func TestTheReferenceListsEverySeries(t *testing.T) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		metrics.NewCollector(nil).Describe(descriptions)
	}()
	var list string
	for desc := range descriptions {
		list += reference.Series(t, desc)
	}
	reference.Check(t, "metrics.md", "## Every server", list)
}
