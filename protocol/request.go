package protocol

import (
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxProduceElements caps the topics, partitions and tagged fields of one Produce request
	// together. Produce needs large frames, so a size cap cannot bound what decoding it allocates.
	maxProduceElements = 100_000

	// A body of tiny elements, each with an unknown tag and so a map of its own, makes kmsg
	// allocate over a hundred times its size.
	worstAmplification = 128
	worstElementBytes  = 512
)

var (
	errBadBody            = errors.New("the request body is cut short or malformed")
	errTooManyProduceRows = fmt.Errorf("the request has more than %d topics, partitions and tagged fields", maxProduceElements)
)

// DecodeCost returns a bound on the bytes that [DecodeRequest] allocates for a body, or an error
// if the body must not be decoded. It allocates nothing.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func DecodeCost(key, version int16, body []byte) (int, error) {
	if key != int16(kmsg.Produce) {
		return worstAmplification * len(body), nil
	}
	s := newProduceScanner(version, body)
	s.acks()
	s.topics()
	switch {
	case s.elements > maxProduceElements:
		return 0, errTooManyProduceRows
	case !s.Ok():
		return 0, errBadBody
	case s.longestString > math.MaxInt16:
		return 0, errLongString
	}
	return s.elements*worstElementBytes + 2*s.stringBytes, nil
}

// DecodeRequest fills req, whose version must be set, and smooths over the differences between
// versions that every handler would otherwise have to know. Byte fields point into body.
//
// Decoding a hostile body can allocate 128 times its size, so keep a raw route's MaxRequestBytes small.
func DecodeRequest(req kmsg.Request, body []byte) error {
	if req.ReadFrom(body) != nil {
		return errBadBody
	}
	if len(body) > math.MaxInt16 && req.IsFlexible() && req.Key() != int16(kmsg.Produce) && measure(req).longestString > math.MaxInt16 {
		return errLongString
	}
	if metadata, ok := req.(*kmsg.MetadataRequest); ok {
		if metadata.Version == 0 && len(metadata.Topics) == 0 {
			metadata.Topics = nil // v0 has no null, and asks for every topic with an empty list
		}
		if metadata.Version < 4 {
			metadata.AllowAutoTopicCreation = true // implied until it became a field
		}
	}
	return nil
}

// ExpectsReply is false for the one Kafka request that is never answered: Produce with acks=0.
func ExpectsReply(key, version int16, body []byte) bool {
	if key != int16(kmsg.Produce) {
		return true
	}
	s := newProduceScanner(version, body)
	return s.acks() != 0 || !s.Ok()
}

// produceScanner walks a Produce body and counts what decoding it would allocate.
type produceScanner struct {
	kbin.Reader
	version                              int16
	flexible                             bool
	elements, stringBytes, longestString int
}

func newProduceScanner(version int16, body []byte) produceScanner {
	return produceScanner{Reader: kbin.Reader{Src: body}, version: version, flexible: version >= 9}
}

func (s *produceScanner) acks() int16 {
	if s.version >= 3 {
		s.text() // transactional id
	}
	return s.Int16()
}

func (s *produceScanner) topics() {
	s.Int32() // timeout
	for topics := s.count(); topics > 0 && s.going(); topics-- {
		if s.version >= 13 {
			s.Uuid()
		} else {
			s.text()
		}
		for partitions := s.count(); partitions > 0 && s.going(); partitions-- {
			s.Int32()
			if s.flexible {
				s.CompactNullableBytes()
			} else {
				s.NullableBytes()
			}
			s.tags()
		}
		s.tags()
	}
	s.tags()
}

func (s *produceScanner) going() bool { return s.Ok() && s.elements <= maxProduceElements }

func (s *produceScanner) count() (n int) {
	if s.flexible {
		n = int(s.CompactArrayLen())
	} else {
		n = int(s.ArrayLen())
	}
	s.elements += max(n, 0)
	return n
}

func (s *produceScanner) text() {
	var length int
	if s.flexible {
		length = int(s.Uvarint()) - 1
	} else {
		length = int(s.Int16())
	}
	length = len(s.Span(max(length, 0)))
	s.stringBytes += length
	s.longestString = max(s.longestString, length)
}

func (s *produceScanner) tags() {
	if s.flexible && s.going() {
		s.elements += skipTags(&s.Reader)
	}
}
