package transactions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const firstListWithDuration = 1

// describe answers a repeated id once, since repeats would multiply the reply's size.
func (c *Coordinator) describe(
	_ context.Context, req *kmsg.DescribeTransactionsRequest, resp *kmsg.DescribeTransactionsResponse,
) error {
	if err := checkEntries(len(req.TransactionalIDs)); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, id := range req.TransactionalIDs {
		if seen[id] {
			continue
		}
		seen[id] = true
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		_, err := c.shards.With(id, func(m *machine, _ time.Time) *kerr.Error {
			if !m.Describe(&answer) {
				return kerr.TransactionalIDNotFound
			}
			return nil
		})
		if id == "" {
			err = kerr.InvalidRequest
		}
		answer.ErrorCode = codeFor(err, true)
		resp.TransactionStates = append(resp.TransactionStates, answer)
	}
	return nil
}

type listed = kmsg.ListTransactionsResponseTransactionState

func (c *Coordinator) list(
	ctx context.Context, req *kmsg.ListTransactionsRequest, resp *kmsg.ListTransactionsResponse,
) error {
	if err := checkEntries(max(len(req.StateFilters), len(req.ProducerIDFilters))); err != nil {
		return err
	}
	found, code := c.find(ctx, req)
	if code != 0 {
		resp.ErrorCode = code
		return nil
	}
	for _, state := range req.StateFilters {
		if !slices.Contains(kmsg.TransactionStateStrings(), state) {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, state)
		}
	}
	slices.SortFunc(found, func(a, b listed) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	resp.TransactionStates = found
	return nil
}

// find returns the ids that pass all of a request's filters. A pattern may be slow, so it is tried with no shard locked.
func (c *Coordinator) find(ctx context.Context, req *kmsg.ListTransactionsRequest) (found []listed, errorCode int16) {
	pattern := *cmp.Or(req.TransactionalIDPattern, new(""))
	if pattern == "" {
		return c.filter(req)
	}
	refusal := c.matcher.Try(ctx, pattern, func(matches func(id string) bool) {
		found, errorCode = c.filter(req)
		found = slices.DeleteFunc(found, func(t listed) bool { return !matches(t.TransactionalID) })
	})
	if refusal != nil {
		return nil, refusal.Code.Code
	}
	return found, errorCode
}

// filter returns the ids that pass all of a request's filters but its pattern.
func (c *Coordinator) filter(req *kmsg.ListTransactionsRequest) (found []listed, errorCode int16) {
	hasState, hasProducer := oneOf(req.StateFilters), oneOf(req.ProducerIDFilters)
	anyAge := req.Version < firstListWithDuration || req.DurationFilterMillis < 0
	for _, s := range c.shards.All() {
		_, err := s.Run(func(m *machine, now time.Time) *kerr.Error {
			for t, started := range m.List() {
				oldEnough := anyAge || now.UnixMilli()-started > req.DurationFilterMillis
				if oldEnough && hasState(t.TransactionState) && hasProducer(t.ProducerID) {
					found = append(found, t)
				}
			}
			return nil
		})
		if err != nil && err != kerr.NotCoordinator {
			return nil, err.Code
		}
	}
	return found, 0
}

// oneOf returns a test that everything passes if the filter is empty.
func oneOf[T cmp.Ordered](filter []T) func(T) bool {
	sorted := slices.Sorted(slices.Values(filter))
	return func(value T) bool {
		_, found := slices.BinarySearch(sorted, value)
		return found || len(sorted) == 0
	}
}
