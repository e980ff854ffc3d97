package recordapi

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

// remoteWait is for writes that Kafka makes at once, and for which a client may name no timeout.
const remoteWait = 30_000 // milliseconds

type produceAnswer = kmsg.ProduceResponseTopicPartition

// A production is one Produce request.
type production struct {
	*server
	req     *kmsg.ProduceRequest
	budget  records.Budget
	changes []change
	ended   int64 // for [Verification.Ended]
}

// A write is a batch, and where it is to go.
type write struct {
	topic     Topic
	partition Partition
	config    *topicconfig.Config
	sent      records.Batch // on loan from the request
	answer    *produceAnswer

	batch      records.Batch // is sent or a copy, once that has been validated, and nil until then
	appendTime int64
	charged    bool // the request's budget has paid for its validation
	verified   *producers.Verified
}

// produce validates and appends one batch per partition, and answers once all are as safe as was asked.
// A batch that opens a transaction is held until its coordinator has been asked, and one that
// must be compressed again is held too.
func (s *server) produce(ctx context.Context, c *handlers.Call, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse,
) error {
	if err := requests.LayOut(req, resp); err != nil {
		return err
	}
	pr, seen := production{server: s, req: req, budget: requests.Budget}, partitionSet{}
	inTurn := *s.heldRequests.Of(c.Conn()) == 0
	var held []write
	for i, sent := range req.Topics {
		topic := s.topicFor(req.Version, sent.Topic, sent.TopicID).forWriting()
		if err := requests.CheckAcks(req.Acks); err != nil {
			topic.err = err
		}
		for j, part := range sent.Partitions {
			p, standing, err := seen.claim(topic, part.Partition, NoEpoch)
			w := write{
				topic: topic.topic, partition: p, config: standing.Config,
				sent: part.Records, answer: &resp.Topics[i].Partitions[j],
			}
			if err == nil && w.changesCodec() {
				held = append(held, w)
				continue
			}
			if err == nil {
				err = pr.validate(&w)
			}
			if err != nil {
				s.fail(w.answer, req.Version, err)
			} else if !inTurn || !pr.append(w) {
				held = append(held, w.lightened())
			}
		}
	}
	if held != nil {
		return pr.finishLater(ctx, c, held)
	}
	return pr.await(ctx, c)
}

func (pr *production) validate(w *write) (err error) {
	rules := requests.Rules(w.config, pr.req.Version, &pr.budget)
	if w.charged { // a request that paid twice might never fit its budget, however often it was sent
		rules.Budget = nil
	}
	rules.Transactions, w.appendTime, w.charged = pr.Transactions != nil, rules.AppendTime, true
	w.batch, err = records.Validate(w.sent, rules)
	if err == nil && w.batch.Transactional() && pr.req.TransactionID == nil {
		return errNoTransactionalID
	}
	return err
}

// append reports false, and leaves the answer alone, if the batch must be verified first.
func (pr *production) append(w write) bool {
	s, answer, version := pr.server, w.answer, pr.req.Version
	offset, written, err := w.partition.Append(w.batch, pr.req.Acks == requests.AcksAll, w.verified)
	if errors.Is(err, producers.ErrUnverified) {
		unverified, _ := errors.AsType[producers.UnverifiedError](err)
		pr.ended = max(pr.ended, unverified.Serial)
		return false
	}
	done := err != nil || pr.req.Acks == 0 && !s.Remote
	if !done {
		done, err = written()
	}
	if err != nil {
		s.fail(answer, version, err)
		return true
	}
	answer.BaseOffset = offset
	answer.LogStartOffset, _ = w.partition.Bounds()
	if w.appendTime != 0 {
		answer.LogAppendTime = w.appendTime
	}
	if !done {
		pr.changes = append(pr.changes, change{w.partition, written, func(err error) { s.fail(answer, version, err) }})
	}
	return true
}

func (pr *production) await(ctx context.Context, c *handlers.Call) error {
	timeout := pr.req.TimeoutMillis
	if acks := pr.req.Acks; acks == 0 || acks == 1 && timeout <= 0 {
		timeout = remoteWait
	}
	if !pr.Remote {
		// Otherwise waiting writes would fill the byte budget, and keep out the fetches that they wait for.
		c.ReleaseFrame()
	}
	return pr.awaitChanges(ctx, c, pr.changes, timeout)
}

func (s *server) fail(answer *produceAnswer, version int16, err error) {
	requests.Fail(answer, version, s.refusal(err))
}
