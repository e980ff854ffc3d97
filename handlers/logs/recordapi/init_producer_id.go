package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// initProducerID gives an idempotent producer a fresh id, as Kafka does even if the request names an
// old one. There are no transactions.
func initProducerID(await func(context.Context, *handlers.Call, func(id int64, ok bool)) error) handlers.Route {
	return handlers.Typed(0, 5, func(ctx context.Context, c *handlers.Call,
		req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse,
	) error {
		resp.ProducerID, resp.ProducerEpoch = -1, -1
		if req.TransactionalID != nil {
			return c.Refuse(kerr.InvalidRequest)
		}
		return await(ctx, c, func(id int64, ok bool) {
			if ok {
				resp.ProducerID, resp.ProducerEpoch = id, 0
			} else {
				resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code // clients retry on it
			}
		})
	})
}
