package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

var errNoCompressor = reject.With(kerr.RequestTimedOut, "the batch was still waiting to be compressed again")

func changesCodec(config *topicconfig.Config, raw []byte) bool {
	return config.Compression != nil && len(raw) >= records.HeaderSize &&
		records.Batch(raw).Codec() != config.Compression.Codec
}

// recompress validates the held batches that need another codec, and returns the writes that stand. That can take
// seconds however small a batch looks, so it is done off the workers, and by at most half of the CPUs at once.
func (pr *production) recompress(ctx context.Context, held []write, budget records.Budget) []write {
	return pr.refuseWhere(held, func(w *write) error {
		if w.recompressFor == nil {
			return nil
		}
		select {
		case pr.compressors <- struct{}{}:
			defer func() { <-pr.compressors }()
		case <-ctx.Done():
			return errNoCompressor
		}
		return pr.validate(w, w.batch, requests.Rules(w.recompressFor, pr.req.Version, &budget))
	})
}
