package requests

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// InitProducerID gives an idempotent producer a fresh id, as Kafka does even if the request names an
// old one. Transactional may be nil.
func InitProducerID(await func(context.Context, *handlers.Call, func(id int64, ok bool)) error,
	transactional func(context.Context, *kmsg.InitProducerIDRequest, *kmsg.InitProducerIDResponse),
) handlers.Route {
	return handlers.Typed(0, 5, func(ctx context.Context, c *handlers.Call,
		req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse,
	) error {
		resp.ProducerID, resp.ProducerEpoch = -1, -1
		halfNamed := (req.ProducerID == -1) != (req.ProducerEpoch == -1)
		if halfNamed || req.TransactionalID != nil && transactional == nil {
			return c.Refuse(kerr.InvalidRequest)
		}
		if req.TransactionalID != nil {
			return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
				transactional(ctx, req, resp)
				return struct{}{}, nil
			}, nil)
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
