package acl_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
)

// ours allows anything to be done to what begins with "ours", and only describing to what begins with "seen".
type ours struct{}

func (ours) RightsOf(*handlers.Conn) acl.Rights { return ours{} }

func (ours) Allows(operation kmsg.ACLOperation, r acl.Resource) bool {
	return strings.HasPrefix(r.Name, "ours") || strings.HasPrefix(r.Name,
		"seen") && operation == kmsg.ACLOperationDescribe
}

func (ours) AllowsSome(kmsg.ACLOperation, kmsg.ACLResourceType) bool { return true }

func serve(t *testing.T, opts acl.Options, routes ...handlers.Route) *planestest.Server {
	mux := handlers.NewMux(routes...)
	mux.Use(acl.Middleware(ours{}, opts))
	return planestest.Start(t, mux)
}

func open(t testing.TB, store logs.Store, opts logs.Options) *logs.Endpoint {
	kafka, err := logs.Open(t.Context(), store, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, kafka.Close(context.WithoutCancel(t.Context()))) })
	return kafka
}

// emptyReply answers any of Kafka's APIs on a raw route.
func emptyReply(_ context.Context, c *handlers.Call) error {
	resp := kmsg.ResponseForKey(c.Key())
	resp.SetVersion(c.Version())
	c.Append(resp.AppendTo(nil))
	return nil
}

func metadataOf(topics ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: 9}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return req
}

func TestAnAPIWithNoRuleIsRefused(t *testing.T) {
	t.Parallel()
	const stated, unstated = 10000, 10001
	srv := serve(t, acl.Options{OtherAPIs: func(c *handlers.Call, rights acl.Rights) bool {
		return c.Key() == stated && rights.Allows(kmsg.ACLOperationRead, acl.Topic(string(c.Body())))
	}}, handlers.Fallback(func(context.Context, *handlers.Call) error { return nil }))

	_, err := srv.Dial().Raw(t.Context(), stated, 0, []byte("ours"))
	require.NoError(t, err)
	_, err = srv.Dial().Raw(t.Context(), stated, 0, []byte("theirs"))
	require.Error(t, err)
	_, err = srv.Dial().Raw(t.Context(), unstated, 0, []byte("ours"))
	require.Error(t, err)
	_, err = srv.Dial().Raw(t.Context(), kmsg.Heartbeat.Int16(), 99, nil)
	require.Error(t, err, "a version that nobody has read")

	resp, err := (&kmsg.ShareGroupHeartbeatRequest{GroupID: "ours"}).RequestWith(t.Context(), srv)
	require.NoError(t, err)
	assert.Equal(t, kerr.ClusterAuthorizationFailed.Code, resp.ErrorCode)
}

func TestARawRouteSkipsNoCheck(t *testing.T) {
	t.Parallel()
	srv := serve(t, acl.Options{}, handlers.Fallback(emptyReply))
	refused := func(req kmsg.Request) bool {
		resp, err := srv.Request(t.Context(), req)
		require.NoError(t, err)
		empty := req.ResponseKind()
		return !bytes.Equal(empty.AppendTo(nil), resp.AppendTo(nil))
	}
	assert.False(t, refused(metadataOf("ours")))
	assert.True(t, refused(metadataOf("ours", "theirs")))
	assert.False(t, refused(&kmsg.DeleteGroupsRequest{Groups: []string{"ours"}}))
	assert.True(t, refused(&kmsg.DeleteGroupsRequest{Groups: []string{"ours", "theirs"}}))
	assert.True(t, refused(&kmsg.DeleteTopicsRequest{TopicNames: []string{"ours", "seen"}}))
	assert.True(t, refused(&kmsg.HeartbeatRequest{Group: "theirs"}))
	assert.True(t, refused(&kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionID: 1, SessionEpoch: 1}))

	creating := metadataOf("seen")
	creating.AllowAutoTopicCreation = true
	for _, unfilterable := range []kmsg.Request{
		metadataOf(), creating, &kmsg.ListGroupsRequest{}, &kmsg.ListTransactionsRequest{},
		&kmsg.OffsetFetchRequest{Version: 7, Group: "ours"}, &kmsg.DescribeTopicPartitionsRequest{},
	} {
		_, err := srv.Dial().Request(t.Context(), unfilterable)
		assert.Error(t, err, "%T", unfilterable)
	}
}

func TestAMetadataHandlerThatDoesNotAskCreatesNothingForbidden(t *testing.T) {
	t.Parallel()
	srv := serve(t, acl.Options{}, handlers.Typed(0, 9,
		func(_ context.Context, _ *handlers.Call, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
			if req.AllowAutoTopicCreation {
				resp.ClusterID = new("would create")
			}
			return nil
		}))
	for topic, creates := range map[string]bool{"ours": true, "seen": false} {
		req := metadataOf("ours.other", topic)
		req.AllowAutoTopicCreation = true
		resp, err := req.RequestWith(t.Context(), srv)
		require.NoError(t, err)
		assert.Equal(t, creates, resp.ClusterID != nil, topic)
	}
}

func TestAnEndpointsCheckComesLastAndCoversItsWholeMux(t *testing.T) {
	t.Parallel()
	mux := handlers.NewMux(handlers.Raw(protocol.API{Key: 10000},
		func(context.Context, *handlers.Call) error { return nil }))
	mux.Handle(open(t, new(logs.Memory), logs.Options{Authorizer: ours{}}).Routes()...)
	mux.Use(func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			if req, ok := c.Request().(*kmsg.HeartbeatRequest); ok {
				req.Group = "theirs"
			}
			return next(ctx, c)
		}
	})
	srv := planestest.Start(t, mux)
	resp, err := (&kmsg.HeartbeatRequest{Group: "ours"}).RequestWith(t.Context(), srv)
	require.NoError(t, err)
	assert.Equal(t, kerr.GroupAuthorizationFailed.Code, resp.ErrorCode)
	_, err = srv.Raw(t.Context(), 10000, 0, nil)
	assert.Error(t, err)
}

type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, string(line))
	return len(line), nil
}

func TestDenialsAreLoggedWithinALimit(t *testing.T) {
	t.Parallel()
	const count = 20_000
	var log lines
	srv := serve(t, acl.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))},
		handlers.Decoded(protocol.API{Key: kmsg.DeleteGroups.Int16()},
			func(context.Context, *handlers.Call) error { return nil }))
	req := &kmsg.DeleteGroupsRequest{Groups: append([]string{"two\nlines"}, make([]string, count-1)...)}
	resp, err := req.RequestWith(t.Context(), srv)
	require.NoError(t, err)
	require.Len(t, resp.Groups, count)

	log.mu.Lock()
	defer log.mu.Unlock()
	assert.Contains(t, log.all[0],
		`msg=denied principal=User:ANONYMOUS host=127.0.0.1 operation=DELETE resource="GROUP:two\nlines" api=DeleteGroups`)
	assert.Less(t, len(log.all), count/10)
}
