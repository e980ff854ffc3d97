package topicapi

import (
	"context"
	"slices"
)

// A change is a request that alters several topics, each by one Item of a single commit.
type change[Item any] struct {
	// names tells the request's entries apart. One that is repeated is refused.
	names        []string
	validateOnly bool
	// plan turns entry i into an item, or refuses it.
	plan    func(view View, i int) (Item, error)
	command func([]Item) Changes
}

// make returns the outcome of each entry.
func (ch change[Item]) make(ctx context.Context, s *Server) []error {
	if len(ch.names) > maxTopicChanges {
		return slices.Repeat([]error{errTooManyTopics}, len(ch.names))
	}
	view, err := s.Cluster.Latest(ctx)
	errs := slices.Repeat([]error{err}, len(ch.names))
	if err != nil {
		return errs
	}
	mentions := map[string]int{}
	for _, name := range ch.names {
		mentions[name]++
	}
	var (
		items   []Item
		entries []int
	)
	for i, name := range ch.names {
		if mentions[name] > 1 {
			errs[i] = errRepeated
		} else if item, err := ch.plan(view, i); err != nil {
			errs[i] = err
		} else {
			items, entries = append(items, item), append(entries, i)
		}
	}
	if items == nil {
		return errs
	}
	for n, err := range s.Cluster.Commit(ctx, ch.command(items), ch.validateOnly) {
		errs[entries[n]] = err
	}
	return errs
}

func namesOf[T any](entries []T, name func(*T) string) []string {
	names := make([]string, len(entries))
	for i := range entries {
		names[i] = name(&entries[i])
	}
	return names
}
