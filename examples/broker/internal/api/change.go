package api

import (
	"context"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
)

// sync returns an image that has every change acknowledged so far, through whichever node.
func (c *call) sync(ctx context.Context) (image *metadata.Image, err error) {
	c.yield(func() { image, err = c.controller.Sync(ctx) })
	return image, err
}

// freshImage is sync for a read, which settles for this node's image if there is no controller.
func (c *call) freshImage(ctx context.Context) *metadata.Image {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	if image, err := c.sync(ctx); err == nil {
		return image
	}
	return c.Member.Image()
}

// commit returns the outcome of each of a command's count items.
func (c *call) commit(ctx context.Context, command *metadata.Command, count int) []error {
	var (
		result metadata.Result
		err    error
	)
	if count > 0 {
		c.yield(func() { result, err = c.controller.Propose(ctx, command) })
	}
	return outcomes(result, err, count)
}

func outcomes(result metadata.Result, err error, count int) []error {
	errs := slices.Repeat([]error{err}, count)
	for i, item := range result.Items {
		if err == nil {
			errs[i] = item.Err()
		}
	}
	return errs
}

// A change is a request that alters several topics, each by one Item of a single command.
type change[Item any] struct {
	// names tells the request's entries apart. One that is repeated is refused.
	names        []string
	limit        int
	validateOnly bool
	// plan turns entry i into an item, or refuses it.
	plan    func(image *metadata.Image, i int) (Item, error)
	command func([]Item) *metadata.Command
}

// make returns the outcome of each entry.
func (ch change[Item]) make(ctx context.Context, c *call) []error {
	if len(ch.names) > ch.limit {
		return slices.Repeat([]error{errTooManyTopics}, len(ch.names))
	}
	image, err := c.sync(ctx)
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
		} else if item, err := ch.plan(image, i); err != nil {
			errs[i] = err
		} else {
			items, entries = append(items, item), append(entries, i)
		}
	}
	var results []error
	if ch.validateOnly {
		_, result := image.Apply(image.Version+1, ch.command(items))
		results = outcomes(result, nil, len(items))
	} else {
		results = c.commit(ctx, ch.command(items), len(items))
	}
	for n, i := range entries {
		errs[i] = results[n]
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
