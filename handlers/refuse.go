package handlers

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/internal/refusal"
)

// TopicNames returns the name of the topic that has an id. Newer versions of many APIs give only ids.
type TopicNames func(id [16]byte) (name string, known bool)

// Refuse answers a Kafka request of any API and version with an error, in place of whatever the
// response held. The code goes wherever the client looks for it: at the top, or on each topic, partition
// or group that the request named. A handler or middleware returns Refuse's result.
//
// Cause is a *kerr.Error, or wraps one with text for the client, of which 1,024 bytes are sent. Any other
// error is returned, and so closes the connection.
//
// Refuse needs the request, so it must come before [Call.ReleaseFrame]. On a raw route it decodes the
// body, within the limits of a typed route, and nothing may have been appended.
func (c *Call) Refuse(cause error) error {
	req, err := c.decoded()
	if err != nil {
		return err
	}
	return c.refuse(req, cause)
}

func (c *Call) refuse(req kmsg.Request, cause error) error {
	if resp := c.Response(); resp != nil {
		return refusal.Whole(req, resp, cause)
	}
	if !c.ExpectsReply() {
		return cause // closing is the only way to tell the client
	}
	resp := req.ResponseKind()
	if err := refusal.Whole(req, resp, cause); err != nil {
		return err
	}
	c.Append(resp.AppendTo(nil))
	return nil
}

// Topics returns the topics that the request names, in its order, by name even where it gives ids. It
// returns none for a request for all topics, and an error that [Call.Refuse] accepts if an id is unknown.
// To keep clients from topics, use [Call.RefuseTopics], which deals with both.
//
// A Fetch within a session reads topics that it does not name, so it gets such an error too, and Topics
// keeps any other Fetch on a typed route from opening a session.
func (c *Call) Topics(names TopicNames) ([]string, error) {
	req, err := c.decoded()
	if err != nil {
		return nil, err
	}
	if refusal.IsIncremental(req) {
		return nil, kerr.FetchSessionIDNotFound
	}
	refusal.DeclineSession(req)
	var topics []string
	policy := refusal.Policy{Names: names, Topic: func(topic string) error {
		topics = append(topics, topic)
		return nil
	}}
	err = policy.Judge(req)
	return topics, err
}

// RefuseTopics asks decide about each topic that the request names. Those for which it returns an error,
// as for [Call.Refuse], are taken out of the request, and their answers are added to the reply once it
// is complete. A topic whose id is unknown gets UNKNOWN_TOPIC_ID. Where a reply can list topics that were
// not asked for, as Metadata's does, decide is asked about those too, and the refused ones are left out.
//
// Rest reports whether anything remains to be served. If it is false, return err and do not call the handler.
//
// Decide is also asked about the reply to a Fetch within a session. A refusal there or in the request ends
// the session, and the client hears of it in the full Fetch that follows. A raw route serves no such Fetch.
//
// One refused topic refuses the whole request if the API has no error code for each topic, or if the
// route is raw. A raw route's reply is never changed, so it may list any topic.
//
// It does not look into a subscription's pattern, a member's assignment or the cursor of a paged reply, and
// it does not narrow an election of all leaders. Package acl deals with those.
func (c *Call) RefuseTopics(names TopicNames, decide func(topic string) error) (rest bool, err error) {
	return c.refuseParts(refusal.Policy{Names: names, Topic: decide})
}

// RefusePartitions is [Call.RefuseTopics] for single partitions, in the APIs that name and answer them.
func (c *Call) RefusePartitions(
	names TopicNames, decide func(topic string, partition int32) error,
) (rest bool, err error) {
	return c.refuseParts(refusal.Policy{Names: names, Partition: decide})
}

func (c *Call) refuseParts(policy refusal.Policy) (rest bool, err error) {
	if c.Request() == nil && kmsg.RequestForKey(c.Key()) == nil {
		return true, nil // a custom API's topics are its own affair
	}
	req, err := c.decoded()
	if err != nil {
		return false, err
	}
	if c.Response() != nil && refusal.CanSplit(c.Key()) {
		rest, amend, err := policy.Split(req)
		c.amendResponse(amend)
		return rest, err
	}
	if refusal.IsIncremental(req) {
		return false, c.refuse(req, kerr.FetchSessionIDNotFound)
	}
	if cause := policy.Judge(req); cause != nil {
		return false, c.refuse(req, cause)
	}
	c.amendResponse(policy.Hider(c.Key()))
	return true, nil
}

func (c *Call) amendResponse(amend func(kmsg.Response)) {
	if amend == nil || c.Response() == nil {
		return
	}
	c.BeforeReply(func() error {
		amend(c.Response())
		return nil
	})
}

// decoded returns the request, on a raw route too.
func (c *Call) decoded() (kmsg.Request, error) {
	if req := c.Request(); req != nil {
		return req, nil
	}
	return refusal.Decode(c.Key(), c.Version(), c.Body())
}
