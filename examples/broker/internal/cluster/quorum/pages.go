package quorum

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// The sizes and flags of bbolt's file format, version 2.
const (
	pageHeaderBytes   = 16
	elementBytes      = 16
	bucketHeaderBytes = 16
	metaBytes         = 64

	branchPage, leafPage, metaPage, freelistPage = 1, 2, 4, 16
	bucketElement                                = 1

	// longFreelist, as a page's count, means that the first id is the real one.
	longFreelist = 0xFFFF
)

var (
	native           = binary.NativeEndian
	errMalformedPage = errors.New("a page is malformed")
)

// flaws are what leaves a database fit to be read, and not to be written.
type flaws struct {
	// torn means that one of the two meta pages is bad, so the last transaction may have gone.
	torn bool
	// untidy means that keys are out of order, or that the list of free pages is wrong.
	untidy bool
}

// A pageWalk checks that a bbolt file is a tree. bbolt trusts that it is: given one zeroed sector it
// allocates until the process dies, and given a bad meta page it silently undoes the last write.
type pageWalk struct {
	flaws
	file     io.ReaderAt
	pageSize uint64
	pages    uint64
	seen     map[uint64]bool
}

func checkPages(file *os.File) (flaws, error) {
	info, err := file.Stat()
	if err != nil {
		return flaws{}, err
	}
	w := pageWalk{file: file, pageSize: uint64(os.Getpagesize()), seen: map[uint64]bool{}}
	meta := w.newestMeta()
	if meta == nil {
		return flaws{}, errors.New("neither meta page matches its checksum")
	}
	w.pages = native.Uint64(meta[40:])
	if uint64(info.Size()) < w.pages*w.pageSize {
		return flaws{}, errors.New("the file is cut short")
	}
	if _, err := w.tree(native.Uint64(meta[16:])); err != nil {
		return flaws{}, err
	}
	if !w.restIsFree(native.Uint64(meta[32:])) {
		w.untidy = true
	}
	return w.flaws, nil
}

func (w *pageWalk) newestMeta() (newest []byte) {
	for id := range uint64(2) {
		page, sum := make([]byte, pageHeaderBytes+metaBytes), fnv.New64a()
		_, err := w.file.ReadAt(page, int64(id*w.pageSize))
		meta := page[pageHeaderBytes:]
		_, _ = sum.Write(meta[:56])
		if err != nil || sum.Sum64() != native.Uint64(meta[56:]) {
			w.torn = true
			continue
		}
		if native.Uint64(page) != id || native.Uint16(page[8:]) != metaPage {
			w.untidy = true
		}
		w.pageSize = uint64(native.Uint32(meta[8:]))
		if newest == nil || native.Uint64(meta[48:]) > native.Uint64(newest[48:]) {
			newest = meta
		}
	}
	return newest
}

// claim reports whether a page exists, and nothing else has claimed it.
func (w *pageWalk) claim(id uint64) bool {
	if id < 2 || id >= w.pages || w.seen[id] {
		return false
	}
	w.seen[id] = true
	return true
}

// page claims a page and those that it overflows into.
func (w *pageWalk) page(id uint64) (*io.SectionReader, error) {
	if !w.claim(id) {
		return nil, fmt.Errorf("a link to page %d is wrong", id)
	}
	header := make([]byte, pageHeaderBytes)
	if _, err := w.file.ReadAt(header, int64(id*w.pageSize)); err != nil {
		return nil, err
	}
	length := 1 + uint64(native.Uint32(header[12:]))
	if native.Uint64(header) != id || id+length > w.pages {
		return nil, fmt.Errorf("page %d has a wrong header", id)
	}
	for next := id + 1; next < id+length; next++ {
		if !w.claim(next) {
			w.untidy = true
		}
	}
	return io.NewSectionReader(w.file, int64(id*w.pageSize), int64(length*w.pageSize)), nil
}

// tree checks a page and all below it, and returns its first key.
func (w *pageWalk) tree(id uint64) (first []byte, err error) {
	page, err := w.page(id)
	if err != nil {
		return nil, err
	}
	return w.node(page, false)
}

// node checks a page, or the one that a small bucket holds inline.
func (w *pageWalk) node(page *io.SectionReader, inline bool) (first []byte, err error) {
	header := make([]byte, pageHeaderBytes)
	_, err = page.ReadAt(header, 0)
	kind, count := native.Uint16(header[8:]), int64(native.Uint16(header[10:]))
	if err != nil || kind != leafPage && (kind != branchPage || count == 0 || inline) {
		return nil, errMalformedPage
	}
	var previous []byte
	for i := range count {
		at := pageHeaderBytes + i*elementBytes
		element := make([]byte, elementBytes)
		if _, err := page.ReadAt(element, at); err != nil {
			return nil, errMalformedPage
		}
		rest := io.NewSectionReader(page, at, page.Size()-at)
		var key []byte
		if kind == branchPage {
			key, err = w.branch(element, rest)
		} else {
			key, err = w.leaf(element, rest, inline)
		}
		if err != nil {
			return nil, err
		}
		if bytes.Compare(previous, key) >= 0 {
			w.untidy = true
		}
		if i == 0 {
			first = key
		}
		previous = key
	}
	return first, nil
}

func field(element []byte, i int) int64 { return int64(native.Uint32(element[4*i:])) }

func readKey(from *io.SectionReader, at, size int64) ([]byte, error) {
	if at+size > from.Size() {
		return nil, errMalformedPage
	}
	return io.ReadAll(io.NewSectionReader(from, at, size))
}

// branch checks an element, whose offsets count from the start of rest, and returns its key. So does leaf.
func (w *pageWalk) branch(element []byte, rest *io.SectionReader) ([]byte, error) {
	key, err := readKey(rest, field(element, 0), field(element, 1))
	if err != nil {
		return nil, err
	}
	first, err := w.tree(native.Uint64(element[8:]))
	if !bytes.Equal(key, first) {
		w.untidy = true
	}
	return key, err
}

func (w *pageWalk) leaf(element []byte, rest *io.SectionReader, inline bool) ([]byte, error) {
	flags, keyAt, keySize, valueSize := field(element, 0), field(element, 1), field(element, 2), field(element, 3)
	if keyAt+keySize+valueSize > rest.Size() || flags > bucketElement || flags == bucketElement && inline {
		return nil, errMalformedPage
	}
	if flags == bucketElement {
		if err := w.bucket(io.NewSectionReader(rest, keyAt+keySize, valueSize)); err != nil {
			return nil, err
		}
	}
	return readKey(rest, keyAt, keySize)
}

func (w *pageWalk) bucket(value *io.SectionReader) (err error) {
	header := make([]byte, bucketHeaderBytes)
	if _, err := value.ReadAt(header, 0); err != nil {
		return errMalformedPage
	}
	if root := native.Uint64(header); root != 0 {
		_, err = w.tree(root)
	} else {
		_, err = w.node(io.NewSectionReader(value, bucketHeaderBytes, value.Size()-bucketHeaderBytes), true)
	}
	return err
}

// restIsFree reports whether the freelist holds exactly the pages that the tree does not.
func (w *pageWalk) restIsFree(freelist uint64) bool {
	page, err := w.page(freelist)
	if err != nil {
		return false
	}
	data, err := io.ReadAll(page)
	if err != nil || native.Uint16(data[8:]) != freelistPage {
		return false
	}
	count, ids := uint64(native.Uint16(data[10:])), data[pageHeaderBytes:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		return false
	}
	for i := range count {
		if !w.claim(native.Uint64(ids[8*i:])) {
			return false
		}
	}
	return uint64(len(w.seen)) == w.pages-2
}
