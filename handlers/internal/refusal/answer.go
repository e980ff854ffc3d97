package refusal

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These keep a reply within a small multiple of its request.
const (
	maxMessageBytes = 1024
	maxMessages     = 1000
)

// A verdict is an error as a client is told of it.
type verdict struct {
	code    int16
	message *string
}

func verdictOf(err error) (verdict, error) {
	code, _ := errors.AsType[*kerr.Error](err)
	if code == nil {
		return verdict{}, fmt.Errorf("cannot refuse with an error that has no Kafka code: %w", err)
	}
	// The client knows the code's name and its description.
	text := strings.TrimSuffix(err.Error(), code.Error())
	text = strings.TrimPrefix(text, code.Error())
	text = strings.Trim(strings.TrimPrefix(text, code.Message), ": ")
	if text == "" {
		return verdict{code: code.Code}, nil
	}
	return verdict{code.Code, new(strings.ToValidUTF8(text[:min(len(text), maxMessageBytes)], ""))}, nil
}

// Whole replaces resp with the refusal of all of req. It fails if cause has no Kafka code.
func Whole(req kmsg.Request, resp kmsg.Response, cause error) error {
	v, err := verdictOf(cause)
	if err != nil {
		return err
	}
	answer := new(writer).refuse(apis()[req.Key()].request, reflect.ValueOf(req).Elem(), v)
	reflect.ValueOf(resp).Elem().Set(answer)
	resp.SetVersion(req.GetVersion())

	switch resp := resp.(type) {
	case *kmsg.FetchResponse: // clients take a code at the top as news of their session, and show it to nobody
		if len(resp.Topics) > 0 && !isAboutFetchSession(v.code) {
			resp.ErrorCode = 0
		}
	case *kmsg.MetadataResponse:
		if len(resp.Topics) > 0 && v.code != kerr.RebootstrapRequired.Code {
			resp.ErrorCode = 0
		}
	case *kmsg.DescribeLogDirsResponse:
		if resp.Version < 3 { // which has no code at the top
			resp.Dirs = []kmsg.DescribeLogDirsResponseDir{{ErrorCode: v.code}}
		}
	case *kmsg.ApiVersionsResponse:
		if v.code == kerr.UnsupportedVersion.Code { // KIP-511
			resp.Version = 0
		}
	}
	return nil
}

func isAboutFetchSession(code int16) bool {
	return code == kerr.FetchSessionIDNotFound.Code || code == kerr.InvalidFetchSessionEpoch.Code ||
		code == kerr.FetchSessionTopicIDError.Code
}

// A writer makes the answers of one reply.
type writer struct{ messages int }

// refuse answers an entry, and all that it lists, with v.
func (w *writer) refuse(s *shape, entry reflect.Value, v verdict) reflect.Value {
	answer := s.blank(entry)
	for _, f := range s.unknowns {
		f.in(answer).SetInt(-1)
	}
	if s.code != absent {
		s.code.in(answer).SetInt(int64(v.code))
	}
	if s.message != absent && w.messages < maxMessages {
		w.messages++
		s.message.in(answer).Set(reflect.ValueOf(v.message))
	}
	switch answer := answer.Addr().Interface().(type) { // some clients cannot read null in these
	case *kmsg.FetchResponseTopicPartition:
		answer.RecordBatches = []byte{}
	case *kmsg.ShareFetchResponseTopicPartition:
		answer.Records = []byte{}
	case *kmsg.OffsetFetchResponseTopicPartition:
		answer.Metadata = new("")
	case *kmsg.OffsetFetchResponseGroupTopicPartition:
		answer.Metadata = new("")
	}
	for _, l := range s.lists {
		if l.entry.answer != nil {
			entries := l.from.in(entry)
			for i := range entries.Len() {
				l.add(answer, w.refuse(l.entry, entries.Index(i), v))
			}
		}
	}
	return answer
}

// blank returns an answer that says only which entry it is for.
func (s *shape) blank(entry reflect.Value) reflect.Value {
	pointer := reflect.New(s.answer)
	pointer.Interface().(interface{ Default() }).Default()
	answer := pointer.Elem()
	for _, e := range s.echoes {
		from, to := entry, e.to.in(answer)
		if e.from != absent {
			from = e.from.in(entry)
		}
		switch {
		case from.Type() == to.Type():
			to.Set(from)
		case to.Kind() == reflect.Pointer:
			to.Set(reflect.ValueOf(new(from.String())))
		}
	}
	return answer
}

// add puts the answer to one of the list's entries into its parent's.
func (l list) add(parent, answer reflect.Value) {
	if l.to != absent {
		extend(l.to.in(parent), answer)
		return
	}
	for _, inner := range l.entry.lists { // the answer is of its parent's own type
		inner.to.in(parent).Set(reflect.AppendSlice(inner.to.in(parent), inner.to.in(answer)))
	}
}

func extend(answers, answer reflect.Value) {
	answers.Grow(1)
	answers.SetLen(answers.Len() + 1)
	answers.Index(answers.Len() - 1).Set(answer)
}
