package differ

import (
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// narrow removes, from a list of all that a server has, what this sequence did not make.
func (s *sequence) narrow(req kmsg.Request, resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.MetadataResponse:
		if topics := req.(*kmsg.MetadataRequest).Topics; topics == nil || len(topics) == 0 && req.GetVersion() == 0 {
			keepOwn(s, &resp.Topics)
		}
	case *kmsg.FetchResponse:
		resp.Topics = gathered(resp.Topics)
	case *kmsg.ListGroupsResponse:
		keepOwn(s, &resp.Groups)
	case *kmsg.ListTransactionsResponse:
		keepOwn(s, &resp.TransactionStates)
	case *kmsg.ListConfigResourcesResponse:
		keepOwn(s, &resp.ConfigResources)
	case *kmsg.ListPartitionReassignmentsResponse:
		keepOwn(s, &resp.Topics)
	case *kmsg.DescribeClientQuotasResponse:
		keepOwn(s, &resp.Entries)
	case *kmsg.DescribeUserSCRAMCredentialsResponse:
		keepOwn(s, &resp.Results)
	case *kmsg.DescribeLogDirsResponse:
		for i := range resp.Dirs {
			keepOwn(s, &resp.Dirs[i].Topics)
		}
	}
}

func keepOwn[T any](s *sequence, list *[]T) {
	var kept []T
	for _, entry := range *list {
		if strings.Contains(show(reflect.ValueOf(entry)), s.prefix) {
			kept = append(kept, entry)
		}
	}
	*list = kept
}

// gathered has each topic once. A session's order of partitions may split one into several entries.
func gathered(topics []kmsg.FetchResponseTopic) (once []kmsg.FetchResponseTopic) {
	for _, t := range topics {
		i := slices.IndexFunc(once, func(o kmsg.FetchResponseTopic) bool { return o.Topic == t.Topic && o.TopicID == t.TopicID })
		if i < 0 {
			once = append(once, t)
		} else {
			once[i].Partitions = append(once[i].Partitions, t.Partitions...)
		}
	}
	return once
}
