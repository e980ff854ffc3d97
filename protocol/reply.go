package protocol

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/buffer"
)

// Reply is a response frame under construction: bytes in a pooled buffer, and file regions to be
// spliced in as it is sent. Whoever holds it last calls Take.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Reply struct {
	buf     *buffer.Buffer
	regions *regions
	spare   *buffer.Buffer
}

// Begun reports whether the reply has been given its first bytes.
func (r *Reply) Begun() bool { return r.buf != nil }

// Begin writes the response header and makes room for a body of about sizeHint bytes. A typed
// reply may be begun and encoded again.
func (r *Reply) Begin(key int16, correlationID int32, flexible bool, sizeHint int) {
	const longestHeader = 5
	r.BeginBare(longestHeader + sizeHint)
	r.buf.B = appendResponseHeader(r.buf.B, key, correlationID, flexible)
}

// BeginBare starts a frame that has no header.
func (r *Reply) BeginBare(sizeHint int) {
	switch size := PrefixBytes + sizeHint; {
	case r.buf != nil:
	case r.spare != nil && cap(r.spare.B) >= size:
		r.buf, r.spare = r.spare, nil
	default:
		r.buf = buffer.Get(size)
	}
	r.buf.B = r.buf.B[:PrefixBytes]
}

// Append copies p to the end of the reply.
func (r *Reply) Append(p []byte) {
	if need := len(r.buf.B) + len(p); need > cap(r.buf.B) {
		r.buf = buffer.Grow(r.buf, max(need, 2*len(r.buf.B)))
	}
	r.buf.B = append(r.buf.B, p...)
}

// AppendFile adds a region at the end of the reply.
func (r *Reply) AppendFile(region FileRegion) {
	rs := r.fileRegions()
	rs.placed = append(rs.placed, Splice{FileRegion: region, At: len(r.buf.B)})
}

// Attach returns a placeholder that Encode swaps for the region.
func (r *Reply) Attach(region FileRegion) []byte {
	return r.fileRegions().attach(Splice{FileRegion: region})
}

// AttachBytes is Attach for bytes that are sent from where they lie. There must be at least one.
func (r *Reply) AttachBytes(p []byte) []byte { return r.fileRegions().attach(Splice{lent: &p}) }

func (r *Reply) fileRegions() *regions {
	if r.regions == nil {
		r.regions = newRegions()
	}
	return r.regions
}

// Encode appends a typed response.
func (r *Reply) Encode(resp kmsg.Response) error {
	avoidClientFaults(resp)
	r.buf.B = resp.AppendTo(r.buf.B)
	// kmsg would wrap the length of such a string and so garble the rest of the reply.
	if len(r.buf.B) > math.MaxInt16 && !resp.IsFlexible() && measure(resp).longestString > math.MaxInt16 {
		return errLongString
	}
	if r.regions == nil {
		return nil
	}
	encoded, err := r.regions.place(r.buf.B, resp.IsFlexible())
	if err == nil {
		r.buf.B = encoded
	}
	return err
}

// avoidClientFaults changes what the schema allows but some clients cannot read.
func avoidClientFaults(resp kmsg.Response) {
	orEmpty := func(records *[]byte) {
		if *records == nil {
			*records = []byte{}
		}
	}
	switch resp := resp.(type) {
	case *kmsg.ApiVersionsResponse:
		if resp.Version < 4 { // KAFKA-17011
			resp.SupportedFeatures = slices.DeleteFunc(slices.Clone(resp.SupportedFeatures),
				func(f kmsg.ApiVersionsResponseSupportedFeature) bool { return f.MinVersion == 0 })
		}
	case *kmsg.FetchResponse:
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				orEmpty(&topic.Partitions[i].RecordBatches)
			}
		}
	case *kmsg.ShareFetchResponse:
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				orEmpty(&topic.Partitions[i].Records)
			}
		}
	}
}

// Seal writes the length prefix and returns the size of the whole frame.
func (r *Reply) Seal() (frameBytes int, err error) {
	length := int64(len(r.buf.B) - PrefixBytes)
	if r.regions != nil {
		inFiles, err := r.regions.size()
		if err != nil {
			return 0, err
		}
		length += inFiles
	}
	if length > math.MaxInt32-PrefixBytes {
		return 0, fmt.Errorf("a reply of %d bytes does not fit in a frame", length)
	}
	binary.BigEndian.PutUint32(r.buf.B, uint32(length))
	return PrefixBytes + int(length), nil
}

// Len returns the bytes that the reply has in memory.
func (r *Reply) Len() int {
	if r.buf == nil {
		return 0
	}
	bytes := len(r.buf.B)
	if r.regions != nil {
		for _, s := range r.regions.placed {
			bytes += len(s.Lent())
		}
	}
	return bytes
}

// Regions returns the number of file regions that the reply holds.
func (r *Reply) Regions() int {
	if r.regions == nil {
		return 0
	}
	return max(len(r.regions.attached), len(r.regions.placed))
}

// Take empties the reply and hands over its parts: the buffer, nil if it was never begun; the
// regions to send; and the attached regions that no field came to hold. The caller must release them all.
func (r *Reply) Take() (buf *buffer.Buffer, splices []Splice, unused []FileRegion) {
	buf = r.buf
	if r.regions != nil {
		splices, unused = r.regions.placed, r.regions.unused()
	}
	r.buf, r.regions = nil, nil
	return buf, splices, unused
}

// Recycle takes back a buffer whose bytes have been copied. A small one is kept for the next Begin.
func (r *Reply) Recycle(buf *buffer.Buffer) {
	const largestSpare = 2 << 10
	if r.spare == nil && cap(buf.B) <= largestSpare {
		r.spare = buf
	} else {
		buffer.Put(buf)
	}
}
