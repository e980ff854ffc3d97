package quorum

import (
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

	branchPage, leafPage = 1, 2
	bucketElement        = 1
)

var native = binary.NativeEndian

// A pageWalk checks that a bbolt file is a tree. bbolt trusts that it is: given one zeroed sector it
// allocates until the process dies, and given a bad meta page it silently undoes the last write.
type pageWalk struct {
	file     io.ReaderAt
	pageSize uint64
	pages    uint64
	seen     map[uint64]bool
}

func checkPages(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	w := pageWalk{file: file, seen: map[uint64]bool{}}
	var root, newest uint64
	for id := range uint64(2) {
		meta, sum := make([]byte, metaBytes), fnv.New64a()
		_, err := file.ReadAt(meta, int64(id*w.pageSize+pageHeaderBytes))
		if _, _ = sum.Write(meta[:56]); err != nil || sum.Sum64() != native.Uint64(meta[56:]) {
			return fmt.Errorf("page %d does not match its checksum", id)
		}
		if transaction := native.Uint64(meta[48:]); transaction >= newest {
			w.pageSize, root, w.pages, newest = uint64(native.Uint32(meta[8:])), native.Uint64(meta[16:]), native.Uint64(meta[40:]), transaction
		}
	}
	if uint64(info.Size()) < w.pages*w.pageSize {
		return errors.New("the file is cut short")
	}
	return w.page(root)
}

func (w *pageWalk) page(id uint64) error {
	if id < 2 || id >= w.pages || w.seen[id] {
		return fmt.Errorf("a link to page %d is wrong", id)
	}
	w.seen[id] = true
	header := make([]byte, pageHeaderBytes)
	if _, err := w.file.ReadAt(header, int64(id*w.pageSize)); err != nil {
		return err
	}
	length := 1 + uint64(native.Uint32(header[12:]))
	if native.Uint64(header) != id || id+length > w.pages {
		return fmt.Errorf("page %d has a wrong header", id)
	}
	return w.node(io.NewSectionReader(w.file, int64(id*w.pageSize), int64(length*w.pageSize)), false)
}

var errMalformedPage = errors.New("a page is malformed")

// node checks a page, or the one that a small bucket holds inline.
func (w *pageWalk) node(page *io.SectionReader, inline bool) error {
	b := make([]byte, pageHeaderBytes)
	_, err := page.ReadAt(b, 0)
	kind, count := native.Uint16(b[8:]), int64(native.Uint16(b[10:]))
	if err != nil || kind != leafPage && (kind != branchPage || count == 0 || inline) {
		return errMalformedPage
	}
	for at := int64(pageHeaderBytes); count > 0 && err == nil; at, count = at+elementBytes, count-1 {
		if _, err := page.ReadAt(b, at); err != nil {
			return errMalformedPage
		}
		field := func(i int) int64 { return int64(native.Uint32(b[4*i:])) }
		switch value := at + field(1) + field(2); {
		case kind == branchPage && at+field(0)+field(1) <= page.Size():
			err = w.page(native.Uint64(b[8:]))
		case kind == branchPage || value+field(3) > page.Size() || field(0) == bucketElement && inline || field(0) > bucketElement:
			err = errMalformedPage
		case field(0) == bucketElement:
			err = w.bucket(io.NewSectionReader(page, value, field(3)))
		}
	}
	return err
}

func (w *pageWalk) bucket(value *io.SectionReader) error {
	header := make([]byte, bucketHeaderBytes)
	if _, err := value.ReadAt(header, 0); err != nil {
		return errMalformedPage
	}
	if root := native.Uint64(header); root != 0 {
		return w.page(root)
	}
	return w.node(io.NewSectionReader(value, bucketHeaderBytes, value.Size()-bucketHeaderBytes), true)
}
