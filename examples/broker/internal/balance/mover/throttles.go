package mover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
)

const (
	// maxListBytes is under the 32,767 that Kafka allows a setting. A longer list becomes "*".
	maxListBytes = 30_000

	// resourcesPerRequest and bytesPerRequest keep a request under 1 MiB.
	resourcesPerRequest = 500
	bytesPerRequest     = 512 << 10
)

// A resource is a broker or a topic.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// settings has values by resource and name. An empty one stands for none.
type settings map[resource]map[string]string

// throttles remembers what it has replaced.
type throttles struct {
	client *kgo.Client
	former settings
}

// set limits the brokers that send or receive, and adds the replicas concerned to their topics' lists.
func (t *throttles) set(ctx context.Context, c *balancer.Cluster, changes []balancer.Change, rate int64) error {
	if rate == 0 {
		return nil
	}
	wanted := wantedThrottles(c, changes, strconv.FormatInt(rate, 10))
	former, err := t.describe(ctx, wanted)
	if err != nil {
		return fmt.Errorf("reading the throttles: %w", err)
	}
	for r, values := range wanted {
		for name, list := range values {
			if old := former[r][name]; r.kind == kmsg.ConfigResourceTypeTopic {
				values[name] = union(old, list)
			}
		}
	}
	t.former = former
	if err := t.alter(ctx, wanted); err != nil {
		return fmt.Errorf("setting the throttles: %w", err)
	}
	return nil
}

func wantedThrottles(c *balancer.Cluster, changes []balancer.Change, rate string) settings {
	wanted, involved := settings{}, map[int32]bool{}
	senders, receivers := map[string][]string{}, map[string][]string{}
	list := func(lists map[string][]string, change balancer.Change, ids []int32) {
		for _, id := range ids {
			lists[change.Topic], involved[id] = append(lists[change.Topic], fmt.Sprint(change.Index, ":", id)), true
		}
	}
	for _, change := range changes {
		if adding := change.Adding(); len(adding) > 0 {
			list(senders, change, change.Replicas) // any of them may come to lead
			list(receivers, change, adding)
		}
	}
	for topic := range senders {
		wanted[resource{kmsg.ConfigResourceTypeTopic, topic}] = map[string]string{
			throttle.LeaderReplicas: strings.Join(senders[topic], ","), throttle.FollowerReplicas: strings.Join(receivers[topic], ","),
		}
	}
	for _, b := range c.Brokers {
		if involved[b.ID] && !b.Fenced {
			wanted[resource{kmsg.ConfigResourceTypeBroker, fmt.Sprint(b.ID)}] = map[string]string{throttle.LeaderRate: rate, throttle.FollowerRate: rate}
		}
	}
	return wanted
}

func union(old, added string) string {
	items := strings.FieldsFunc(old+","+added, func(r rune) bool { return r == ',' || r == ' ' })
	slices.Sort(items)
	if list := strings.Join(slices.Compact(items), ","); len(list) <= maxListBytes && !slices.Contains(items, "*") {
		return list
	}
	return "*"
}

// restore tries again until ctx ends, since a broker may be restarting.
func (t *throttles) restore(ctx context.Context) error {
	for {
		err := t.alter(ctx, t.former)
		if refusal, refused := errors.AsType[*kerr.Error](err); err != nil && (ctx.Err() != nil || refused && !refusal.Retriable) {
			return fmt.Errorf("some throttles may still be set, and kafka-reassign-partitions --verify with the plan clears them: %w", err)
		} else if err == nil {
			return nil
		}
		time.Sleep(5 * pollInterval)
	}
}

// describe returns the values that are set on the resources themselves, and not inherited.
func (t *throttles) describe(ctx context.Context, wanted settings) (settings, error) {
	found := settings{}
	for some := range slices.Chunk(slices.Collect(maps.Keys(wanted)), resourcesPerRequest) {
		req := kmsg.NewPtrDescribeConfigsRequest()
		for _, r := range some {
			found[r] = map[string]string{}
			names := slices.Collect(maps.Keys(wanted[r]))
			for _, name := range names {
				found[r][name] = ""
			}
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names})
		}
		resp, err := req.RequestWith(ctx, t.client)
		if err != nil {
			return nil, err
		}
		for _, answer := range resp.Resources {
			r := resource{answer.ResourceType, answer.ResourceName}
			if err := r.refusal(answer.ErrorCode, answer.ErrorMessage); err != nil {
				return nil, err
			}
			for _, c := range answer.Configs {
				own := c.Source == kmsg.ConfigSourceDynamicTopicConfig || c.Source == kmsg.ConfigSourceDynamicBrokerConfig
				if _, asked := found[r][c.Name]; asked && own && c.Value != nil {
					found[r][c.Name] = *c.Value
				}
			}
		}
	}
	return found, nil
}

// alter goes on after a failure, so that one broker that is down leaves only its own settings behind.
func (t *throttles) alter(ctx context.Context, all settings) (failure error) {
	req, size := kmsg.NewPtrIncrementalAlterConfigsRequest(), 0
	send := func() {
		for _, shard := range t.client.RequestSharded(ctx, req) {
			if shard.Err != nil {
				failure = shard.Err
				continue
			}
			for _, answer := range shard.Resp.(*kmsg.IncrementalAlterConfigsResponse).Resources {
				if err := (resource{answer.ResourceType, answer.ResourceName}).refusal(answer.ErrorCode, answer.ErrorMessage); err != nil {
					failure = err
				}
			}
		}
		req, size = kmsg.NewPtrIncrementalAlterConfigsRequest(), 0
	}
	for r, values := range all {
		edits := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
		for name, value := range values {
			edit := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete}
			if value != "" {
				edit.Op, edit.Value = kmsg.IncrementalAlterConfigOpSet, &value
			}
			edits.Configs, size = append(edits.Configs, edit), size+len(value)
		}
		if req.Resources = append(req.Resources, edits); len(req.Resources) == resourcesPerRequest || size > bytesPerRequest {
			send()
		}
	}
	if len(req.Resources) > 0 {
		send()
	}
	return failure
}

// refusal is nil for a topic that has been deleted.
func (r resource) refusal(code int16, message *string) error {
	if code == 0 || code == kerr.UnknownTopicOrPartition.Code {
		return nil
	}
	return fmt.Errorf("%s %q: %w", strings.ToLower(r.kind.String()), r.name, refusalOf(code, message))
}
