package logs

import (
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

// RoutesUnder returns the routes for records, with a test's own coordinator.
func (e *Endpoint) RoutesUnder(coordinator recordapi.Transactions) []handlers.Route {
	return recordapi.Routes(recordapi.Options{
		Backend: node{e: e}, Transactions: coordinator, Explain: e.explain, Remote: !e.writer.instant,
	})
}
