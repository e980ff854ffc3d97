package drive

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
	"github.com/sluice/sluice/bench/internal/target"
)

var (
	errWrongOffset = errors.New("wrong reply: a batch at another offset")
	errNoRecords   = errors.New("wrong reply: no records where there are some")
)

// reader makes Fetch requests for one partition at a time, and checks what comes back.
type reader struct {
	req  *kmsg.FetchRequest
	resp kmsg.FetchResponse
}

func (t *Test) newReader(maxBytes int) reader {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.PartitionMaxBytes = int32(maxBytes)
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.MaxWaitMillis = t.fetchVersion, 1, int32(maxBytes), 100
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.topic.name, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return reader{req: req, resp: kmsg.FetchResponse{Version: t.fetchVersion}}
}

func (r *reader) frame(dst []byte, correlationID int32, t ticket) []byte {
	wanted := &r.req.Topics[0].Partitions[0]
	wanted.Partition, wanted.FetchOffset = t.partition.index, t.offset
	return target.AppendFrame(dst, r.req, correlationID)
}

// read passes on each whole batch, once it has checked its CRC and that it follows the one before.
func (r *reader) read(reply []byte, t ticket, each func(records.Batch)) error {
	if target.Decode(reply, &r.resp) != nil {
		return errMalformed
	}
	if err := kerr.ErrorForCode(r.resp.ErrorCode); err != nil {
		return err
	}
	if len(r.resp.Topics) != 1 || len(r.resp.Topics[0].Partitions) != 1 || r.resp.Topics[0].Partitions[0].Partition != t.partition.index {
		return errWrongPartition
	}
	answer := &r.resp.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	}
	for data, offset := answer.RecordBatches, t.offset; ; {
		batch, rest, err := records.Cut(data)
		if batch == nil {
			return err
		}
		if batch.FirstOffset() != offset {
			return errWrongOffset
		}
		each(batch)
		data, offset = rest, batch.NextOffset()
	}
}

// fetcher reads each partition from start to end and over again. All batches are alike,
// so it knows the next offset before the reply has come.
type fetcher struct {
	reader
	recordBytes int64
	stride      int64 // records in a full reply
}

func (t *Test) newFetcher() *fetcher {
	batches := max(t.opts.FetchBytes/len(t.batch), 1)
	return &fetcher{
		reader:      t.newReader(batches * len(t.batch)),
		recordBytes: int64(t.opts.RecordBytes), stride: int64(batches * t.opts.BatchRecords),
	}
}

func (f *fetcher) request(dst []byte, correlationID int32, t *ticket) []byte {
	t.offset = t.lap % max(t.partition.end.Load()/f.stride, 1) * f.stride
	return f.frame(dst, correlationID, *t)
}

func (f *fetcher) check(reply []byte, t ticket) (outcome, error) {
	var count int64
	err := f.read(reply, t, func(b records.Batch) { count = b.NextOffset() - t.offset })
	if count == 0 {
		return outcome{}, cmp.Or(err, errNoRecords)
	}
	return outcome{records: count, bytes: count * f.recordBytes, throttled: f.resp.ThrottleMillis > 0}, err
}

// fill writes what the fetchers will read.
func (t *Test) fill(ctx context.Context) error {
	batches := max(t.opts.FillMiB<<20/len(t.batch)/len(t.topic.partitions), 1)
	return forEach(ctx, len(t.topic.partitions), func(ctx context.Context, i int) error {
		p := t.newProducer()
		p.req.Acks = -1 // or the last batches might not be visible yet
		l, err := dial(ctx, t.server, t.topic.layout.Load().leaders[i])
		if err != nil {
			return err
		}
		defer l.Close()
		defer context.AfterFunc(ctx, func() { l.Close() })()
		var frame []byte
		for range batches {
			sent := ticket{partition: t.topic.partitions[i]}
			frame = p.request(frame[:0], l.nextID(), &sent)
			_ = l.SetDeadline(epoch.Add(now() + t.opts.Timeout)) // fails only once the link is closed
			reply, err := l.roundTrip(frame)
			if err == nil {
				_, err = p.check(reply, sent)
			}
			if err != nil {
				return fmt.Errorf("fill partition %d: %w", sent.partition.index, err)
			}
		}
		return nil
	})
}
