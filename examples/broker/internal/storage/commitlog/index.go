package commitlog

import (
	"bufio"
	"encoding/binary"
	"math"
	"os"
	"runtime/debug"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/protocol/records"
)

// An offsetIndex is the bytes of a .index file.
type offsetIndex []byte

// An offsetEntry locates the batch that ends at lastOffset, which is relative
// to the segment's base. The zero entry stands for the start of the file.
type offsetEntry struct {
	lastOffset int32
	position   int64
}

const offsetEntryBytes = 8

func (x offsetIndex) len() int { return len(x) / offsetEntryBytes }

// at returns the zero entry for -1.
func (x offsetIndex) at(i int) offsetEntry {
	if i < 0 {
		return offsetEntry{}
	}
	e := x[i*offsetEntryBytes:]
	return offsetEntry{lastOffset: int32(binary.BigEndian.Uint32(e)), position: int64(binary.BigEndian.Uint32(e[4:]))}
}

func (x offsetIndex) last() offsetEntry { return x.at(x.len() - 1) }

func (x offsetIndex) with(e offsetEntry) offsetIndex {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(x, uint32(e.lastOffset)), uint32(e.position))
}

// floor returns the last entry that ends at or before offset.
func (x offsetIndex) floor(offset int32) offsetEntry {
	return x.at(sort.Search(x.len(), func(i int) bool { return x.at(i).lastOffset > offset }) - 1)
}

// atOrBefore returns the last entry that starts no later than a position.
func (x offsetIndex) atOrBefore(position int64) offsetEntry {
	return x.at(sort.Search(x.len(), func(i int) bool { return x.at(i).position > position }) - 1)
}

// agreesUpTo returns the first position that two indexes of one file do not give the same entry.
func (x offsetIndex) agreesUpTo(y offsetIndex) int64 {
	i, position := 0, int64(math.MaxInt64)
	for i < min(x.len(), y.len()) && x.at(i) == y.at(i) {
		i++
	}
	for _, index := range []offsetIndex{x, y} {
		if i < index.len() {
			position = min(position, index.at(i).position)
		}
	}
	return position
}

// A timeIndex is the bytes of a .timeindex file.
type timeIndex []byte

// A timeEntry is the largest timestamp so far, and the relative last offset of
// the batch that holds it.
type timeEntry struct {
	timestamp  int64
	lastOffset int32
}

const timeEntryBytes = 12

func (x timeIndex) len() int { return len(x) / timeEntryBytes }

// at returns an entry with no timestamp for -1.
func (x timeIndex) at(i int) timeEntry {
	if i < 0 {
		return timeEntry{timestamp: records.NoTimestamp}
	}
	e := x[i*timeEntryBytes:]
	return timeEntry{timestamp: int64(binary.BigEndian.Uint64(e)), lastOffset: int32(binary.BigEndian.Uint32(e[8:]))}
}

func (x timeIndex) last() timeEntry { return x.at(x.len() - 1) }

// with adds e unless that would stop timestamps from strictly rising.
func (x timeIndex) with(e timeEntry) timeIndex {
	if e.timestamp <= x.last().timestamp {
		return x
	}
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(x, uint64(e.timestamp)), uint32(e.lastOffset))
}

// ceiling returns the first entry at or after timestamp.
func (x timeIndex) ceiling(timestamp int64) (timeEntry, bool) {
	i := sort.Search(x.len(), func(i int) bool { return x.at(i).timestamp >= timestamp })
	if i == x.len() {
		return timeEntry{}, false
	}
	return x.at(i), true
}

// through returns the entries that end at or before offset.
func (x timeIndex) through(offset int32) timeIndex {
	return x[:timeEntryBytes*sort.Search(x.len(), func(i int) bool { return x.at(i).lastOffset > offset })]
}

// withIndex lends use the contents of a file, so that between searches a sealed segment costs no
// memory. A large one is mapped, since a binary search touches only a few pages.
func withIndex(path string, use func([]byte)) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() <= scanBufferBytes {
		r := scanBuffers.Get().(*bufio.Reader)
		defer scanBuffers.Put(r)
		r.Reset(file)
		data, err := r.Peek(int(info.Size()))
		if err == nil {
			use(data)
		}
		return err
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return &os.PathError{Op: "mmap", Path: path, Err: err}
	}
	// A page that cannot be read would otherwise end the process.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if err = unix.Munmap(data); recover() != nil {
			err = &os.PathError{Op: "read", Path: path, Err: unix.EIO}
		}
	}()
	use(data)
	return nil
}
