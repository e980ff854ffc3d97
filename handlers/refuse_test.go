package handlers_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
)

// Every list in a sample request has two entries. The first is all about "open", and the second,
// unless it is a partition, about "secret".
var (
	sampleNames = []string{"open", "secret"}
	sampleIDs   = [][16]byte{{1}, {2}}
)

func sampleName(id [16]byte) (string, bool) {
	if i := slices.Index(sampleIDs, id); i >= 0 {
		return sampleNames[i], true
	}
	return "", false
}

func fillSample(v reflect.Value, which int) {
	switch value := v.Addr().Interface().(type) {
	case *string:
		*value = sampleNames[which]
	case *[16]byte:
		*value = sampleIDs[which]
	case *kmsg.ConfigResourceType:
		*value = kmsg.ConfigResourceTypeTopic
	case *int32:
		*value = int32(which)
	case *int16, *int64:
		v.SetInt(1)
	case *kmsg.Tags, *[]byte:
	default:
		switch v.Kind() {
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fillSample(v.Elem(), which)
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			fillSample(v.Index(0), 0)
			fillSample(v.Index(1), 1)
		case reflect.Struct:
			for _, field := range v.Fields() {
				fillSample(field, which)
			}
		}
	}
}

// eachSample calls f with a request for every key and version.
func eachSample(f func(label string, req kmsg.Request)) {
	for _, api := range everyAPI() {
		for version := range api.MaxVersion + 1 {
			req := kmsg.RequestForKey(api.Key)
			fillSample(reflect.ValueOf(req).Elem(), 0)
			req.SetVersion(version)
			if api.Key == int16(kmsg.ControlledShutdown) && version == 0 {
				continue // its header has no client id, so kmsg's clients cannot send it
			}
			f(fmt.Sprintf("%s v%d", api.Name(), version), req)
		}
	}
}

func everyAPI() (apis []protocol.API) {
	for key := range int16(kmsg.MaxKey + 1) {
		apis = append(apis, protocol.API{Key: key, MaxVersion: kmsg.RequestForKey(key).MaxVersion()})
	}
	return apis
}

func serveEveryAPI(t *testing.T, route func(protocol.API, handlers.Handler) handlers.Route, h handlers.Handler,
) *planestest.Server {
	mux := handlers.NewMux()
	for _, api := range everyAPI() {
		mux.Handle(route(api, h))
	}
	return planestest.Start(t, mux)
}

// An answer is an error code in a response, with the names and numbers that lead to it.
type answer struct {
	topic     string
	partition int32
	names     string
	code      int16
}

func answersOf(resp kmsg.Response) []answer {
	return appendAnswers(nil, reflect.ValueOf(resp).Elem(), answer{partition: -1})
}

func appendAnswers(answers []answer, v reflect.Value, at answer) []answer {
	for f, field := range v.Fields() {
		field = reflect.Indirect(field)
		if !field.IsValid() || f.Name == "ErrorMessage" {
			continue
		}
		name := ""
		switch value := field.Interface().(type) {
		case string:
			name = value
		case [16]byte:
			name, _ = sampleName(value)
		}
		at.names += name
		if name != "" && (strings.HasPrefix(f.Name, "Topi") || f.Name == "ResourceName") {
			at.topic = name
		}
		if f.Name == "Partition" {
			at.partition = int32(field.Int())
		}
	}
	if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
		at.code = int16(code.Int())
		answers = append(answers, at)
	}
	for _, field := range v.Fields() {
		if field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct {
			for _, entry := range field.Seq2() {
				answers = appendAnswers(answers, entry, at)
			}
		}
	}
	return answers
}

func TestEveryRequestCanBeRefusedWhole(t *testing.T) {
	refuse := func(_ context.Context, c *handlers.Call) error { return c.Refuse(kerr.PolicyViolation) }
	typed, raw := serveEveryAPI(t, handlers.Decoded, refuse), serveEveryAPI(t, handlers.Raw, refuse)
	anonymous := []kmsg.Key{kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterClientQuotas} // known by position or entity
	eachSample(func(label string, req kmsg.Request) {
		resp, err := typed.Request(t.Context(), req)
		require.NoError(t, err, label)
		fromRaw, err := raw.Request(t.Context(), req)
		require.NoError(t, err, label)
		assert.Equal(t, resp, fromRaw, label)

		answers := answersOf(resp)
		require.NotEmpty(t, answers, label)
		for _, a := range answers {
			assert.Equal(t, kerr.PolicyViolation.Code, a.code, label)
		}
		if len(answers) > 1 && !slices.Contains(anonymous, kmsg.Key(req.Key())) {
			assert.Contains(t, answers[len(answers)-1].names, "secret", "%s does not say what each answer is for",
				label)
		}
	})
}

// Those APIs that name topics, by whether their replies have an error code for each.
var (
	answeredByTopic = []kmsg.Key{
		kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.Metadata, kmsg.OffsetCommit, kmsg.OffsetFetch,
		kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.DeleteRecords, kmsg.OffsetForLeaderEpoch,
		kmsg.AddPartitionsToTxn, kmsg.WriteTxnMarkers, kmsg.TxnOffsetCommit, kmsg.DescribeConfigs,
		kmsg.AlterConfigs, kmsg.AlterReplicaLogDirs, kmsg.CreatePartitions, kmsg.ElectLeaders,
		kmsg.IncrementalAlterConfigs, kmsg.AlterPartitionAssignments, kmsg.OffsetDelete, kmsg.Vote,
		kmsg.BeginQuorumEpoch, kmsg.EndQuorumEpoch, kmsg.DescribeQuorum, kmsg.AlterPartition, kmsg.FetchSnapshot,
		kmsg.DescribeProducers, kmsg.AssignReplicasToDirs, kmsg.DescribeTopicPartitions, kmsg.ShareFetch,
		kmsg.ShareAcknowledge, kmsg.InitializeShareGroupState, kmsg.ReadShareGroupState, kmsg.WriteShareGroupState,
		kmsg.DeleteShareGroupState, kmsg.ReadShareGroupStateSummary, kmsg.DescribeShareGroupOffsets,
		kmsg.AlterShareGroupOffsets, kmsg.DeleteShareGroupOffsets,
	}
	answeredWhole = []kmsg.Key{
		kmsg.LeaderAndISR, kmsg.StopReplica, kmsg.UpdateMetadata, kmsg.DescribeLogDirs,
		kmsg.ListPartitionReassignments, kmsg.ConsumerGroupHeartbeat, kmsg.ShareGroupHeartbeat,
		kmsg.StreamsGroupHeartbeat,
	}
)

func hideSecret(topic string) error {
	if topic == "secret" {
		return kerr.TopicAuthorizationFailed
	}
	return nil
}

// serveRest stands in for a handler. It answers all that it is given with a code of its own.
func serveRest(c *handlers.Call, rest bool, err error) error {
	if !rest {
		return err
	}
	return c.Refuse(kerr.RequestTimedOut)
}

func TestOneTopicIsRefusedAndTheOtherServedInEveryVersion(t *testing.T) {
	named := make(chan []string, 1)
	server := serveEveryAPI(t, handlers.Decoded, func(_ context.Context, c *handlers.Call) error {
		topics, err := c.Topics(sampleName)
		if err != nil {
			return err
		}
		named <- slices.Compact(slices.Sorted(slices.Values(topics)))
		rest, err := c.RefuseTopics(sampleName, hideSecret)
		return serveRest(c, rest, err)
	})
	eachSample(func(label string, req kmsg.Request) {
		resp, err := server.Request(t.Context(), req)
		require.NoError(t, err, label)
		codes := map[string][]int16{}
		for _, a := range answersOf(resp) {
			codes[a.topic] = slices.Compact(append(codes[a.topic], a.code))
		}
		refused, served := []int16{kerr.TopicAuthorizationFailed.Code}, []int16{kerr.RequestTimedOut.Code}
		switch key := kmsg.Key(req.Key()); {
		case slices.Contains(answeredByTopic, key):
			assert.Equal(t, sampleNames, <-named, label)
			assert.Equal(t, served, codes["open"], label)
			assert.Equal(t, refused, codes["secret"], label)
		case slices.Contains(answeredWhole, key):
			assert.Equal(t, sampleNames, <-named, label)
			assert.Equal(t, refused, codes[""], label)
		default:
			assert.Empty(t, <-named, label)
			assert.Equal(t, served, codes[""], label)
		}
	})
}

func TestARefusedPartitionIsAnsweredBesideItsTopicsOthers(t *testing.T) {
	server := serveEveryAPI(t, handlers.Decoded, func(_ context.Context, c *handlers.Call) error {
		rest, err := c.RefusePartitions(sampleName, func(topic string, partition int32) error {
			if topic == "open" && partition == 0 {
				return kerr.NotLeaderForPartition
			}
			return nil
		})
		return serveRest(c, rest, err)
	})
	tried := 0
	eachSample(func(label string, req kmsg.Request) {
		resp, err := server.Request(t.Context(), req)
		require.NoError(t, err, label)
		var found []string
		for _, a := range answersOf(resp) {
			if a.partition >= 0 {
				found = append(found, fmt.Sprint(a.topic, a.partition, ":", a.code))
			}
		}
		if len(found) > 0 {
			tried++
			slices.Sort(found)
			assert.Equal(t, []string{"open0:6", "open1:7", "secret0:7", "secret1:7"}, slices.Compact(found), label)
			topics := reflect.ValueOf(resp).Elem().FieldByName("Topics")
			if topics.IsValid() && req.Key() != int16(kmsg.AlterReplicaLogDirs) { // whose request repeats topics
				assert.LessOrEqual(t, topics.Len(), 2, "%s names a topic twice", label)
			}
		}
	})
	assert.Greater(t, tried, 100)
}

func TestTopicsThatWereNotAskedForAreHidden(t *testing.T) {
	server := serveEveryAPI(t, handlers.Decoded, func(_ context.Context, c *handlers.Call) error {
		if rest, err := c.RefuseTopics(sampleName, hideSecret); !rest {
			return err
		}
		fillSample(reflect.ValueOf(c.Response()).Elem(), 0)
		c.Response().SetVersion(c.Version())
		return nil
	})
	for _, key := range []kmsg.Key{
		kmsg.Metadata, kmsg.OffsetFetch, kmsg.DescribeLogDirs, kmsg.ElectLeaders, kmsg.ListPartitionReassignments,
		kmsg.DescribeTopicPartitions, kmsg.DescribeShareGroupOffsets,
	} {
		for version := range key.Request().MaxVersion() + 1 {
			req := key.Request()
			req.SetVersion(version)
			resp, err := server.Request(t.Context(), req)
			require.NoError(t, err)
			topics := topicsIn(reflect.ValueOf(resp).Elem())
			assert.Equal(t, []string{"open"}, slices.Compact(topics), "%s v%d", key.Name(), version)
		}
	}

	onlySecret := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("secret")}}}
	resp, err := onlySecret.RequestWith(t.Context(), server)
	require.NoError(t, err)
	assert.Len(t, resp.Brokers, 2)
	assert.Equal(t, []answer{{"secret", -1, "secret", kerr.TopicAuthorizationFailed.Code}}, answersOf(resp))
}

func topicsIn(v reflect.Value) (topics []string) {
	for f, field := range v.Fields() {
		field = reflect.Indirect(field)
		switch {
		case f.Name == "Topic" && field.IsValid() && field.String() != "":
			topics = append(topics, field.String())
		case f.Name == "TopicID" && !field.IsZero():
			name, _ := sampleName(field.Interface().([16]byte))
			topics = append(topics, name)
		case field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct:
			for _, entry := range field.Seq2() {
				topics = append(topics, topicsIn(entry)...)
			}
		}
	}
	return topics
}

func produceTo(ids ...[16]byte) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: 13, Acks: -1}
	for _, id := range ids {
		req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{
			TopicID: id, Partitions: make([]kmsg.ProduceRequestTopicPartition, 1),
		})
	}
	return req
}

func TestNothingSlipsPastRefuseTopics(t *testing.T) {
	handler := func(_ context.Context, c *handlers.Call) error {
		rest, err := c.RefuseTopics(sampleName, hideSecret)
		if c.Key() != int16(kmsg.Metadata) {
			assert.False(t, rest)
		}
		return err
	}
	typed, raw := serveEveryAPI(t, handlers.Decoded, handler), serveEveryAPI(t, handlers.Raw, handler)
	disguised := []kmsg.DeleteTopicsRequestTopic{{Topic: new("open"), TopicID: sampleIDs[1]}}
	for name, c := range map[string]struct {
		server *planestest.Server
		req    kmsg.Request
		wanted []int16
	}{
		"an unknown id":          {typed, produceTo([16]byte{9}), []int16{100}},
		"every topic":            {typed, produceTo(sampleIDs[1]), []int16{29}},
		"a raw route":            {raw, produceTo(sampleIDs...), []int16{29, 29}},
		"an id under a new name": {typed, &kmsg.DeleteTopicsRequest{Version: 6, Topics: disguised}, []int16{29}},
	} {
		resp, err := c.server.Request(t.Context(), c.req)
		require.NoError(t, err, name)
		var codes []int16
		for _, a := range answersOf(resp) {
			codes = append(codes, a.code)
		}
		assert.Equal(t, c.wanted, codes, name)
	}
}

func TestARefusalsText(t *testing.T) {
	causes := make(chan error, 1)
	server := serveEveryAPI(t, handlers.Decoded, func(_ context.Context, c *handlers.Call) error {
		return c.Refuse(<-causes)
	})
	for cause, wanted := range map[error]*string{
		kerr.PolicyViolation: nil,
		fmt.Errorf("no writes today: %w", kerr.PolicyViolation):                new("no writes today"),
		fmt.Errorf("%w: no writes today", kerr.PolicyViolation):                new("no writes today"),
		fmt.Errorf("%s: %w", strings.Repeat("x", 1<<16), kerr.PolicyViolation): new(strings.Repeat("x", 1024)),
	} {
		causes <- cause
		resp, err := produceTo(sampleIDs[0]).RequestWith(t.Context(), server)
		require.NoError(t, err)
		assert.Equal(t, wanted, resp.Topics[0].Partitions[0].ErrorMessage)
		assert.EqualValues(t, -1, resp.Topics[0].Partitions[0].BaseOffset)
	}
	causes <- errors.New("the password is wrong")
	_, err := server.Request(t.Context(), produceTo(sampleIDs[0]))
	assert.Error(t, err, "an error without a code closes the connection")
}

func TestARefusedFetchHasEmptyRecordsAndKeepsItsCodeOffTheSession(t *testing.T) {
	server := serveEveryAPI(t, handlers.Decoded, func(_ context.Context, c *handlers.Call) error {
		return c.Refuse(kerr.NotLeaderForPartition)
	})
	resp, err := (&kmsg.FetchRequest{Version: 11, Topics: []kmsg.FetchRequestTopic{
		{Topic: "open", Partitions: make([]kmsg.FetchRequestTopicPartition, 1)},
	}}).RequestWith(t.Context(), server)
	require.NoError(t, err)
	assert.Zero(t, resp.ErrorCode)
	partition := resp.Topics[0].Partitions[0]
	assert.NotNil(t, partition.RecordBatches)
	assert.EqualValues(t, -1, partition.HighWatermark)
	assert.EqualValues(t, -1, partition.PreferredReadReplica)
}
