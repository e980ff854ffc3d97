package refusal

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Policy decides which parts of a request are refused. Any of its functions may be nil.
type Policy struct {
	Names     func(id [16]byte) (name string, known bool)
	Topic     func(topic string) error
	Partition func(topic string, partition int32) error
}

// Judge returns the first refusal of any part of req, and changes nothing.
func (p Policy) Judge(req kmsg.Request) error {
	s := sieve{Policy: p, onlyJudges: true}
	s.sift(apis()[req.Key()].request, reflect.ValueOf(req).Elem(), "")
	return s.first
}

// CanSplit reports whether an API's response can refuse one topic and serve another.
func CanSplit(key int16) bool { return apis()[key].answersTopics }

// Split takes the refused parts out of req. Rest is whether anything is left to serve. Amend, if it
// is not nil, must then be given the response, to add the refusals and to hide refused topics that it lists.
func (p Policy) Split(req kmsg.Request) (rest bool, amend func(kmsg.Response), err error) {
	a := apis()[req.Key()]
	s := sieve{Policy: p}
	refusals, rest := s.sift(a.request, reflect.ValueOf(req).Elem(), "")
	if s.failure != nil {
		return false, nil, s.failure
	}
	if IsIncremental(req) {
		return !refusals.IsValid(), p.sessionGuard(refusals.IsValid()), nil
	}
	if !refusals.IsValid() {
		return true, p.Hider(req.Key()), nil
	}
	DeclineSession(req) // or the client would think that the session held the refused parts
	// A Metadata reply is of no use without its brokers, and in version 0 no topics means all of them.
	metadata, isMetadata := req.(*kmsg.MetadataRequest)
	wantsNoTopics := isMetadata && len(metadata.Topics) == 0
	hide := p.Hider(req.Key())
	return isMetadata || rest, func(resp kmsg.Response) {
		if wantsNoTopics {
			resp.(*kmsg.MetadataResponse).Topics = nil
		}
		if hide != nil {
			hide(resp)
		}
		a.request.merge(reflect.ValueOf(resp).Elem(), refusals)
	}, nil
}

// Hider returns a function that drops refused topics from a response, or nil if the API's responses
// hold only the topics that were asked for.
func (p Policy) Hider(key int16) func(kmsg.Response) {
	listing := apis()[key].listing
	if listing == nil || p.Topic == nil {
		return nil
	}
	return func(resp kmsg.Response) {
		s := sieve{Policy: Policy{Names: p.Names, Topic: p.Topic}, hides: true}
		s.sift(listing, reflect.ValueOf(resp).Elem(), "")
	}
}

// A sieve passes once over one message.
type sieve struct {
	Policy
	writer
	onlyJudges, hides bool

	first   error // refusal
	failure error // a refusal that cannot be put to a client
}

// sift returns the answer to what it refused of an entry, if anything, and whether to keep the rest.
func (s *sieve) sift(sh *shape, entry reflect.Value, topic string) (answer reflect.Value, keep bool) {
	var cause error
	switch {
	case sh.isTopic && topic == "": // a few entries repeat the topic that they are listed under
		topic, cause = s.judgeTopic(sh, entry)
	case sh.isPartition && sh.ordinal != absent:
		cause = s.Partition(topic, int32(sh.ordinal.in(entry).Int()))
	case sh.isPartition:
		cause = s.Partition(topic, int32(entry.Int()))
	}
	if cause != nil {
		return s.refuseEntry(sh, entry, cause), s.onlyJudges
	}
	left := 0
	for _, l := range sh.lists {
		if l.entry.hasTopics || l.entry.isPartition && s.Partition != nil {
			left += s.siftList(sh, l, entry, topic, &answer)
		}
	}
	return answer, !answer.IsValid() || left > 0
}

// siftList makes the parent's answer if it needs one, and returns how many entries are left.
func (s *sieve) siftList(sh *shape, l list, parent reflect.Value, topic string, answer *reflect.Value) int {
	entries := l.from.in(parent)
	if entries.Kind() == reflect.Pointer {
		if !entries.IsNil() {
			s.sift(l.entry, entries.Elem(), topic)
		}
		return 0
	}
	var kept reflect.Value // made at the first removal
	for i := range entries.Len() {
		refused, keep := s.sift(l.entry, entries.Index(i), topic)
		if refused.IsValid() {
			if !answer.IsValid() {
				*answer = sh.blank(parent)
			}
			l.add(*answer, refused)
		}
		if !keep && !kept.IsValid() {
			kept = reflect.AppendSlice(reflect.MakeSlice(entries.Type(), 0, entries.Len()), entries.Slice(0, i))
		} else if keep && kept.IsValid() {
			kept = reflect.Append(kept, entries.Index(i))
		}
	}
	if kept.IsValid() {
		entries.Set(kept)
	}
	return entries.Len()
}

func (s *sieve) refuseEntry(sh *shape, entry reflect.Value, cause error) reflect.Value {
	if s.first == nil {
		s.first = cause
	}
	if s.onlyJudges || s.hides {
		return reflect.Value{}
	}
	v, err := verdictOf(cause)
	if err != nil {
		s.failure = err
	}
	return s.refuse(sh, entry, v)
}

// judgeTopic checks both the name and the id if an entry has both, since a server may go by either.
func (s *sieve) judgeTopic(sh *shape, entry reflect.Value) (name string, cause error) {
	if sh.kind != absent && sh.kind.in(entry).Int() != int64(kmsg.ConfigResourceTypeTopic) {
		return "", nil
	}
	name, id := topicOf(entry, sh.name, sh.id)
	if id == [16]byte{} || s.hides && name != "" {
		return name, s.judgeName(name)
	}
	resolved, known := "", false
	if s.Names != nil {
		resolved, known = s.Names(id)
	}
	if name != "" && name != resolved {
		cause = s.judgeName(name)
	}
	if cause == nil && !known {
		cause = kerr.UnknownTopicID
	}
	if cause != nil {
		return "", cause
	}
	return resolved, s.judgeName(resolved)
}

func (s *sieve) judgeName(name string) error {
	if s.Topic == nil {
		return nil
	}
	return s.Topic(name)
}

func topicOf(entry reflect.Value, nameAt, idAt field) (name string, id [16]byte) {
	if entry.Kind() == reflect.String {
		return entry.String(), id
	}
	if nameAt != absent {
		if text := reflect.Indirect(nameAt.in(entry)); text.IsValid() {
			name = text.String()
		}
	}
	if idAt != absent {
		id = [16]byte(idAt.in(entry).Bytes())
	}
	return name, id
}
