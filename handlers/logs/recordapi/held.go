package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/protocol/records"
)

var errNoCompressor = reject.With(kerr.RequestTimedOut, "the batch was still waiting to be compressed again")

func (w *write) changesCodec() bool {
	wanted := w.config.Compression
	return wanted != nil && len(w.sent) >= records.HeaderSize && w.sent.Codec() != wanted.Codec
}

// lightened returns the write for holding. The byte budget counts only what was sent, and a copy may be thousands
// of times that, so one that has grown is made again when its turn comes.
func (w *write) lightened() write {
	if len(w.batch) > len(w.sent) {
		w.batch = nil
	}
	return *w
}

// finishLater makes the held writes off the workers, where a connection's requests take turns. While it
// has any there, the connection's later writes are held too, or they would overtake.
func (pr production) finishLater(ctx context.Context, c *handlers.Call, held []write) error {
	waiting := pr.heldRequests.Of(c.Conn())
	*waiting++
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		if unverified := pr.appendHeld(ctx, held); len(unverified) > 0 {
			pr.verifyAndAppend(ctx, unverified)
		}
		return struct{}{}, nil
	}, func(ctx context.Context, _ struct{}, _ error) error {
		*waiting--
		return pr.await(ctx, c)
	})
}

// appendHeld returns the writes that must be verified first.
func (pr *production) appendHeld(ctx context.Context, held []write) []write {
	unverified := held[:0]
	for _, w := range held {
		if !pr.validateAndAppend(ctx, &w) {
			unverified = append(unverified, w.lightened())
		}
	}
	return unverified
}

// validateAndAppend is append for a batch that may have yet to be compressed again. That can take seconds and
// tens of megabytes however small it looks, so it needs one of a few places, which it keeps until the copy is written.
func (pr *production) validateAndAppend(ctx context.Context, w *write) bool {
	if w.batch != nil {
		return pr.append(*w)
	}
	if pr.compressors.Acquire(ctx, 1) != nil {
		pr.fail(w.answer, pr.req.Version, errNoCompressor)
		return true
	}
	defer pr.compressors.Release(1)
	if err := pr.validate(w); err != nil {
		pr.fail(w.answer, pr.req.Version, err)
		return true
	}
	return pr.append(*w)
}
