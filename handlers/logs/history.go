package logs

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// A span is closed at this size or age. Beyond maxSpans, the smallest neighbours are joined.
	spanBytes  = 1 << 20
	spanMillis = 60_000
	maxSpans   = 256
)

// A history is what a partition's batches below End add up to. Its JSON form is the checkpoint.
type history struct {
	Start int64  `json:"start"`
	End   int64  `json:"end"`
	Spans []span `json:"spans,omitempty"`
	producers.State

	openedAt int64 // the last span's first timestamp
}

// A span is a run of batches, from the end of the span before. Retention deletes whole spans, and a
// search by time reads only those that could match.
type span struct {
	End    int64 `json:"end"`
	Bytes  int64 `json:"bytes"`
	Newest int64 `json:"newest"` // no timestamp in it is later
}

// load reads a checkpoint.
func (h *history) load(encoded []byte) error {
	if err := json.Unmarshal(encoded, h); err != nil {
		return err
	}
	covered := h.Start
	for _, s := range h.Spans {
		if s.End <= covered || s.Bytes <= 0 {
			return errors.New("its spans are empty or out of order")
		}
		covered = s.End
	}
	if h.Start < 0 || covered != h.End || !h.Producers.WellFormed() {
		return errors.New("its offsets or its producers do not add up")
	}
	return nil
}

func (h *history) add(b records.Batch, config *topicconfig.Config, durable int64) {
	h.End = b.LastOffset() + 1
	h.Add(b, durable)
	timestamp := b.MaxTimestamp()
	if timestamp < 0 {
		timestamp = time.Now().UnixMilli()
	}
	n := len(h.Spans)
	if n == 0 || h.Spans[n-1].Bytes >= spanBytes || timestamp-h.openedAt > min(spanMillis, config.SegmentMillis) {
		if n == maxSpans {
			h.joinSmallest()
		}
		h.Spans = append(h.Spans, span{})
		h.openedAt = timestamp
	}
	h.Spans[len(h.Spans)-1].extend(span{End: h.End, Bytes: int64(len(b)), Newest: timestamp})
}

func (s *span) extend(next span) {
	*s = span{End: next.End, Bytes: s.Bytes + next.Bytes, Newest: max(s.Newest, next.Newest)}
}

func (h *history) joinSmallest() {
	joined := func(i int) int64 { return h.Spans[i].Bytes + h.Spans[i+1].Bytes }
	best := 0
	for i := range len(h.Spans) - 1 {
		if joined(i) < joined(best) {
			best = i
		}
	}
	h.Spans[best].extend(h.Spans[best+1])
	h.Spans = slices.Delete(h.Spans, best+1, best+2)
}

// expired returns the offset below which retention deletes, which is no higher than limit.
func (h *history) expired(config *topicconfig.Config, limit int64, now time.Time) int64 {
	start := h.Start
	if !config.Delete {
		return start
	}
	var rest int64
	for _, s := range h.Spans {
		rest += s.Bytes
	}
	for _, s := range h.Spans {
		rest -= s.Bytes
		tooOld := config.RetentionMillis >= 0 && now.UnixMilli()-s.Newest > config.RetentionMillis
		tooMuch := config.RetentionBytes >= 0 && rest >= config.RetentionBytes
		if s.End > limit || !tooOld && !tooMuch {
			break
		}
		start = s.End
	}
	return start
}

func (h *history) raiseStart(offset int64) {
	h.Start = max(h.Start, offset)
	h.Spans = slices.DeleteFunc(h.Spans, func(s span) bool { return s.End <= h.Start })
}
