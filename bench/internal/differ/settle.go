package differ

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// patient is a time-out, in milliseconds, that no sequence reaches.
const patient = 600_000

const (
	groupKey       int8 = 0
	transactionKey int8 = 1
)

func (s *sequence) setUp() {
	s.calm = true
	req := &kmsg.CreateTopicsRequest{Version: s.shared[kmsg.CreateTopics].Max, TimeoutMillis: patient}
	req.Topics = append(req.Topics, s.newTopic("a.b"), s.newTopic("t"), s.newTopic("barrier"))
	req.Topics[2].Configs = nil
	if resp, ok := send(s, req); !ok {
		s.must(fmt.Errorf("cannot create topics: %w", kerr.ErrorForCode(append(codes(resp), -1)[0])))
	}
	s.settleTopics()
	if s.offers(kmsg.FindCoordinator) {
		s.classic = []*classicGroup{{name: s.nearby(groupKey, "g.1")}, {name: s.nearby(groupKey, "g_1 é")}}
		s.consumers = &consumerGroup{name: s.nearby(groupKey, "c")}
	}
	if s.offers(kmsg.EndTxn) {
		s.producers = []*producer{newProducer(s.nearby(transactionKey, "x")), newProducer(s.nearby(transactionKey, "X"))}
		s.initProducer(s.producers[0])
	}
	if s.offers(kmsg.InitProducerID) {
		s.initProducer(s.idempotent)
	}
}

// nearby returns a name whose coordinator, on both servers, is the node that gets the requests.
func (s *sequence) nearby(keyType int8, stem string) (name string) {
	tries := 0
	s.must(s.servers[0].until(s.ctx, "both bootstrap nodes to coordinate one name", func() (bool, error) {
		name = fmt.Sprintf("%s%s%03d", s.prefix, stem, tries)
		if s.several {
			tries++
		}
		var here pair[bool]
		s.onBoth(func(side int, l *link) error {
			req := &kmsg.FindCoordinatorRequest{CoordinatorType: keyType, CoordinatorKey: name, CoordinatorKeys: []string{name}}
			resp, err := query(s.ctx, l, req)
			if err == nil && succeeded(resp) {
				for _, c := range resp.Coordinators {
					resp.NodeID = c.NodeID
				}
				here[side] = resp.NodeID == l.nodes[0]
			}
			return err
		})
		return here[0] && here[1], nil
	}))
	s.onBoth(func(_ int, l *link) error {
		return l.until(s.ctx, "the coordinator of "+name, func() (_ bool, err error) {
			var resp kmsg.Response
			if keyType == groupKey {
				resp, err = query(s.ctx, l, &kmsg.DescribeGroupsRequest{Groups: []string{name}})
			} else {
				resp, err = query(s.ctx, l, &kmsg.EndTxnRequest{TransactionalID: name, ProducerID: madeUpProducer})
			}
			return err == nil && !hasCode(resp, kerr.NotCoordinator) && !hasCode(resp, kerr.CoordinatorNotAvailable), err
		})
	})
	return name
}

// settle waits until all that the controllers have accepted is in force. A broker applies changes in order,
// but shows each before it has acted on it, so it takes two later ones to be sure.
func (s *sequence) settle() {
	if !s.offers(kmsg.IncrementalAlterConfigs) || !s.offers(kmsg.DescribeConfigs) {
		return
	}
	const setting = "retention.bytes"
	name := s.prefix + "barrier"
	for range 2 {
		s.barriers++
		value := fmt.Sprint(1<<30 + s.barriers)
		s.onBoth(func(_ int, l *link) error {
			_, err := query(s.ctx, l, &kmsg.IncrementalAlterConfigsRequest{Resources: []alteration{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, Configs: []configOp{{Name: setting, Value: &value}},
			}}})
			if err != nil {
				return err
			}
			return l.until(s.ctx, "a change of settings to show", func() (shown bool, _ error) {
				resp, err := query(s.ctx, l, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
					ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: []string{setting},
				}}})
				return err == nil && mentions(resp, value), err
			})
		})
	}
}

// settleTopics also learns which topics there are, and their ids.
func (s *sequence) settleTopics() {
	s.settle()
	req := &kmsg.MetadataRequest{Version: s.shared[kmsg.Metadata].Max}
	resp, ok := s.judge(req, s.start(s.links, req).wait(s)).(*kmsg.MetadataResponse)
	if !ok {
		s.must(errors.New("no list of topics came from Kafka"))
	}
	before := s.topics
	s.topics = map[string]*topic{}
	for _, t := range resp.Topics {
		if name := *t.Topic; name != s.prefix+"barrier" {
			s.topics[name] = &topic{name: name, id: t.TopicID, ends: map[int32]int64{}}
			if old := before[name]; old != nil && old.id == t.TopicID {
				s.topics[name] = old
			}
			s.topics[name].partitions = int32(len(t.Partitions))
		}
	}
}

// settleTransaction waits until the markers of a transaction that is ending are written.
func (s *sequence) settleTransaction(id string) {
	if id == "" || !s.offers(kmsg.DescribeTransactions) {
		return
	}
	s.onBoth(func(_ int, l *link) error {
		return l.until(s.ctx, "the end of a transaction", func() (bool, error) {
			resp, err := query(s.ctx, l, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}})
			return err == nil && !slices.ContainsFunc(resp.TransactionStates, func(t kmsg.DescribeTransactionsResponseTransactionState) bool {
				return strings.HasPrefix(t.State, "Prepare")
			}), err
		})
	})
}
