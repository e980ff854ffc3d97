// Package policy is middleware that confines each principal to the topics with certain prefixes.
//
// It takes forbidden topics out of a request before the next handler sees it, and puts an error for
// each into the reply. So, as in Kafka, one forbidden topic does not fail the others.
package policy

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// inspectors has an entry for each API that may pass. Any other is refused.
var inspectors = map[kmsg.Key]inspector{
	kmsg.Produce:              typed(produce),
	kmsg.Fetch:                typed(fetch),
	kmsg.ListOffsets:          typed(listOffsets),
	kmsg.OffsetForLeaderEpoch: typed(offsetForLeaderEpoch),
	kmsg.DeleteRecords:        typed(deleteRecords),
	kmsg.Metadata:             typed(metadata),
	kmsg.CreateTopics:         typed(createTopics),
	kmsg.CreatePartitions:     typed(createPartitions),
	kmsg.DeleteTopics:         typed(deleteTopics),
	kmsg.DescribeConfigs:      typed(describeConfigs),
	kmsg.OffsetCommit:         typed(offsetCommit),
	kmsg.OffsetFetch:          typed(offsetFetch),
	kmsg.TxnOffsetCommit:      typed(txnOffsetCommit),
	kmsg.AddPartitionsToTxn:   typed(addPartitionsToTxn),

	kmsg.ApiVersions:     touchesNoTopic,
	kmsg.DescribeCluster: touchesNoTopic,
	kmsg.FindCoordinator: touchesNoTopic,
	kmsg.JoinGroup:       touchesNoTopic,
	kmsg.SyncGroup:       touchesNoTopic,
	kmsg.Heartbeat:       touchesNoTopic,
	kmsg.LeaveGroup:      touchesNoTopic,
	kmsg.InitProducerID:  touchesNoTopic,
	kmsg.AddOffsetsToTxn: touchesNoTopic,
	kmsg.EndTxn:          touchesNoTopic,
}

// An inspector removes from a request what the grant does not cover.
type inspector func(grant, kmsg.Request, kmsg.Response) verdict

type verdict struct {
	// settled means that nothing is left to pass on.
	settled bool

	// amend, if set, completes the response once the rest of the request has been answered.
	amend func()
}

func typed[Req kmsg.Request, Resp kmsg.Response](inspect func(grant, Req, Resp) verdict) inspector {
	return func(g grant, req kmsg.Request, resp kmsg.Response) verdict { return inspect(g, req.(Req), resp.(Resp)) }
}

func touchesNoTopic(grant, kmsg.Request, kmsg.Response) verdict { return verdict{} }

// Inspects reports whether the policy lets an API through at all.
func Inspects(key int16) bool { return inspectors[kmsg.Key(key)] != nil }

// A Policy applies Rules. It is safe for concurrent use.
type Policy struct {
	rules func() Rules
	names topicNames
}

// New returns a policy that asks for the rules at every request, so that they can change.
func New(rules func() Rules) *Policy {
	return &Policy{rules: rules, names: topicNames{byID: make(map[topicID]string)}}
}

// Authorize is the [handlers.Middleware].
func (p *Policy) Authorize(next handlers.Handler) handlers.Handler {
	return func(ctx context.Context, c *handlers.Call) error {
		inspect := inspectors[kmsg.Key(c.Key())]
		if inspect == nil {
			return fmt.Errorf("the policy cannot inspect %s", kmsg.NameForKey(c.Key()))
		}
		rules := p.rules()
		principal := c.Conn().ListedName(func(name string) bool {
			_, listed := rules[name]
			return listed
		})
		g := grant{prefixes: rules[principal], names: &p.names}
		v := inspect(g, c.Request(), c.Response())
		if v.amend != nil {
			c.BeforeReply(func() error {
				v.amend()
				return nil
			})
		}
		if v.settled {
			return nil
		}
		return next(ctx, c)
	}
}

// A grant is what one principal may use.
type grant struct {
	prefixes []string
	names    *topicNames
}

var forbidden = kerr.TopicAuthorizationFailed.Code

func (g grant) allows(name string) bool { return covers(g.prefixes, name) }

// refusal returns the error code for a topic given by name or by id, or 0 if it may be used.
func (g grant) refusal(name string, id topicID) int16 {
	if id != noID && !slices.Contains(g.prefixes, everyTopic) {
		var known bool
		if name, known = g.names.lookUp(id); !known {
			return kerr.UnknownTopicID.Code // the client then asks for Metadata, from which we learn it
		}
	}
	if !g.allows(name) {
		return forbidden
	}
	return 0
}

// takeRefused removes the entries that refuse has an answer for, and returns those answers. An
// emptied list does not become null, which would ask for everything.
func takeRefused[Asked, Answer any](asked *[]Asked, refuse func(Asked) (Answer, bool)) (refusals []Answer) {
	*asked = slices.DeleteFunc(*asked, func(entry Asked) bool {
		answer, refused := refuse(entry)
		if refused {
			refusals = append(refusals, answer)
		}
		return refused
	})
	return refusals
}

// divide is the usual verdict: pass on what is not refused, and add the refusals to its answers.
func divide[Asked, Answer any](asked *[]Asked, answers *[]Answer, refuse func(Asked) (Answer, bool)) verdict {
	refusals := takeRefused(asked, refuse)
	if refusals == nil {
		return verdict{}
	}
	return verdict{settled: len(*asked) == 0, amend: func() { *answers = append(*answers, refusals...) }}
}

// failEach answers each of a refused topic's partitions. With code 0 the topic is not refused.
func failEach[Asked, Answer any](code int16, partitions []Asked, fail func(Asked) Answer) (answers []Answer) {
	if code != 0 {
		for _, p := range partitions {
			answers = append(answers, fail(p))
		}
	}
	return answers
}
