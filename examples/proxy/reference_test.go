package main

import (
	"testing"

	"github.com/sluice/sluice/internal/reference"
)

func TestTheReferenceDescribesTheSeries(t *testing.T) {
	connections, failures := new(proxy).upstreamSeries()
	list := reference.Series(t, connections.Desc()) + reference.Series(t, failures.Desc())
	reference.Check(t, "metrics.md", "## The proxy", list)
}
