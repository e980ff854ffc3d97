package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"

	"github.com/twmb/franz-go/pkg/kbin"
)

// FileRegion is a range of a file that goes into a reply without passing through the process:
// by sendfile on a plain connection, and through a small buffer under TLS.
//
// The file stays the caller's. It must stay open, and the range unchanged, until Release is called.
// Its read offset is not used. If the file ends before the region does, the connection is closed.
//
// After Release the kernel may still be sending from the file's cached pages. Closing, deleting or
// appending to the file is then safe, but overwriting or truncating the range can change what arrives.
type FileRegion struct {
	File           *os.File
	Offset, Length int64

	// Release, if set, is called exactly once, when the region has been sent or will never be.
	// It may run on any goroutine and must not block.
	Release func()
}

// maxRegionsPerReply keeps one reply from pinning an unbounded number of files.
const maxRegionsPerReply = 1 << 14

// Splice is a region and its place in a reply's bytes.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Splice struct {
	FileRegion

	// At is the number of the reply's own bytes that go out before the region.
	At int

	lent *[]byte // a pointer keeps the struct comparable
}

// Lent returns the bytes that are sent in place of a file's, if any.
func (s Splice) Lent() []byte {
	if s.lent == nil {
		return nil
	}
	return *s.lent
}

// kmsg copies byte fields, so a typed reply is encoded with a placeholder in the region's field:
// a random mark that client data cannot imitate, then the region's index.
const (
	markBytes        = 16
	placeholderBytes = markBytes + 4
)

type regions struct {
	mark     [markBytes]byte
	attached []Splice // that have placeholders
	taken    []bool   // for each of those, whether its placeholder was found
	placed   []Splice // in the order in which they are sent
}

func newRegions() *regions {
	rs := new(regions)
	binary.LittleEndian.PutUint64(rs.mark[:], rand.Uint64())
	binary.LittleEndian.PutUint64(rs.mark[8:], rand.Uint64())
	return rs
}

func (rs *regions) attach(region Splice) []byte {
	placeholder := append(make([]byte, 0, placeholderBytes), rs.mark[:]...)
	placeholder = binary.BigEndian.AppendUint32(placeholder, uint32(len(rs.attached)))
	rs.attached, rs.taken = append(rs.attached, region), append(rs.taken, false)
	return placeholder
}

var errMisplacedRegion = errors.New("an attached file region must fill exactly one untagged bytes field of the response")

// place cuts each placeholder out of encoded, in place, and writes the region's length instead of its own.
func (rs *regions) place(encoded []byte, flexible bool) ([]byte, error) {
	appendLength := func(dst []byte, length int64) []byte {
		if flexible {
			return kbin.AppendUvarint(dst, uint32(length+1))
		}
		return kbin.AppendInt32(dst, int32(length))
	}
	ownLength := appendLength(make([]byte, 0, 4), placeholderBytes)
	clear(rs.taken)
	rs.placed = rs.placed[:0]
	out, rest := encoded[:0], encoded
	for {
		before, after, found := bytes.Cut(rest, rs.mark[:])
		if !found {
			return append(out, rest...), nil
		}
		before, found = bytes.CutSuffix(before, ownLength)
		if !found || len(after) < 4 {
			return nil, errMisplacedRegion
		}
		index := binary.BigEndian.Uint32(after)
		if int64(index) >= int64(len(rs.taken)) || rs.taken[index] {
			return nil, errMisplacedRegion
		}
		region := rs.attached[index]
		rs.taken[index] = true
		out = appendLength(append(out, before...), region.Length+int64(len(region.Lent())))
		region.At = len(out)
		rs.placed = append(rs.placed, region)
		rest = after[4:]
	}
}

// size checks the placed regions and returns their total length.
func (rs *regions) size() (total int64, err error) {
	if len(rs.placed) > maxRegionsPerReply {
		return 0, fmt.Errorf("the reply has %d file regions; the limit is %d", len(rs.placed), maxRegionsPerReply)
	}
	for _, s := range rs.placed {
		if s.Offset < 0 || s.Length < 0 || s.Length > math.MaxInt32 || (s.File == nil && s.Length > 0) {
			return 0, fmt.Errorf("a file region (offset %d, length %d) has no file or an impossible range", s.Offset, s.Length)
		}
		total += s.Length + int64(len(s.Lent()))
	}
	return total, nil
}

func (rs *regions) unused() (unused []FileRegion) {
	for i, region := range rs.attached {
		if !rs.taken[i] {
			unused = append(unused, region.FileRegion)
		}
	}
	return unused
}
