package logs

import (
	"bytes"
	"context"

	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// maxSlowReadBytes leaves room in a fetch for its other partitions, since a read of the store is
// counted at its limit.
const maxSlowReadBytes = 4 << 20

// Read implements [recordapi.Partition].
func (p *partition) Read(q recordapi.Query) (recordapi.Slice, error) {
	start, end := p.Bounds()
	slice := recordapi.Slice{Start: start}
	if err := recordapi.CheckOffset(q.Offset, start, end); err != nil {
		return slice, err
	}
	slice.More = q.Offset < q.Below
	if !slice.More || q.MaxBytes < records.HeaderSize && !q.AtLeastOne {
		return slice, nil
	}
	q.MaxBytes = max(q.MaxBytes, 1)
	chunks := p.atHand(q)
	if len(chunks) == 0 {
		slow := q
		slow.MaxBytes = min(q.MaxBytes, maxSlowReadBytes)
		rest := p.mostBytesFrom(q.Offset)
		slice.Length, slice.More, slice.Slow = min(slow.MaxBytes, rest), rest > slow.MaxBytes, true
		slice.Load = func(ctx context.Context) ([]byte, error) { return p.load(ctx, slow) }
		return slice, nil
	}
	found, err := p.excerpt(chunks, q)
	if found.length > 0 {
		slice.Length, slice.More = int64(found.length), found.end < q.Below
		slice.Load = func(context.Context) ([]byte, error) { return found.bytes(), nil }
	}
	return slice, err
}

// mostBytesFrom is no less than the size of the log from offset on.
func (p *partition) mostBytesFrom(offset int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	var size int64
	for _, s := range p.history.Spans {
		if s.End > offset {
			size += s.Bytes
		}
	}
	if offset < p.history.Start { // its span has gone, though the records are still to be had
		return maxSlowReadBytes + size
	}
	return size
}

// atHand returns the chunks for a query if that needs no waiting.
func (p *partition) atHand(q recordapi.Query) []Chunk {
	w := p.e.writer
	if !w.instant {
		return w.cache.read(&p.log, q.Offset, int(q.MaxBytes))
	}
	chunks, _ := w.read(w.life, p.name, q.Offset, int(q.MaxBytes)) // load would report the error
	return chunks
}

func (p *partition) load(ctx context.Context, q recordapi.Query) ([]byte, error) {
	chunks, err := p.e.writer.read(ctx, p.name, q.Offset, int(q.MaxBytes))
	if err != nil {
		return nil, p.e.explain(err)
	}
	found, err := p.excerpt(chunks, q)
	if err == nil && found.length < len(chunks[0].Data)/2 { // the budget has room for the excerpt, and not for its chunk
		return bytes.Clone(found.bytes()), nil
	}
	return found.bytes(), err
}

// An excerpt is a run of whole batches in consecutive chunks.
type excerpt struct {
	chunks       []Chunk
	skip, length int   // in bytes, from the start of the first chunk
	end          int64 // the offset after its last batch
}

// excerpt finds a query's batches. It fails if the chunks lack its first offset.
func (p *partition) excerpt(chunks []Chunk, q recordapi.Query) (excerpt, error) {
	if len(chunks) == 0 || chunks[0].Offset > q.Offset {
		return excerpt{}, p.whyMissing(q.Offset)
	}
	x := excerpt{chunks: chunks, end: chunks[0].Offset}
	for i, chunk := range chunks {
		if chunk.Offset != x.end || chunk.Offset >= q.Below {
			break
		}
		if i > 0 && chunk.End <= q.Below && int64(x.length+len(chunk.Data)) <= q.MaxBytes {
			x.length += len(chunk.Data)
			x.end = chunk.End
			continue
		}
		for b := range records.Batches(chunk.Data) {
			switch {
			case b.BaseOffset() >= q.Below: // the last stable offset may lie within a chunk
				return x, nil
			case b.LastOffset() < q.Offset && x.length == 0:
				x.skip += len(b)
			case int64(x.length+len(b)) <= q.MaxBytes || x.length == 0 && q.AtLeastOne:
				x.length += len(b)
			default:
				return x, nil
			}
			x.end = b.LastOffset() + 1
		}
	}
	if x.length == 0 {
		return excerpt{}, p.whyMissing(q.Offset)
	}
	return x, nil
}

// bytes copies only if the batches are in several chunks.
func (x excerpt) bytes() []byte {
	if x.length == 0 {
		return nil
	}
	first := x.chunks[0].Data[x.skip:]
	if x.length <= len(first) {
		return first[:x.length:x.length]
	}
	joined := append(make([]byte, 0, x.length), first...)
	for _, chunk := range x.chunks[1:] {
		joined = append(joined, chunk.Data[:min(len(chunk.Data), x.length-len(joined))]...)
	}
	return joined
}

// whyMissing tells a trim or a deletion that overtook a read from a fault of the store.
func (p *partition) whyMissing(offset int64) error {
	if _, err := (&replica{p, anyNode}).Leading(recordapi.NoEpoch); err != nil {
		return err
	}
	start, end := p.Bounds()
	if err := recordapi.CheckOffset(offset, start, end); err != nil {
		return err
	}
	return p.e.explain(errMissing(p.name, offset))
}
