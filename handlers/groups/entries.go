package groups

import (
	"fmt"
	"slices"
)

// maxEntries is the most groups, members, topics or partitions that one request may name.
const maxEntries = 20_000

// checkEntries returns an error, which closes the connection, if a request is too large to answer.
func checkEntries(count int) error {
	if count > maxEntries {
		return fmt.Errorf("the request names %d groups, members, topics or partitions; the limit is %d", count,
			maxEntries)
	}
	return nil
}

// countEntries is the larger of the numbers of topics and of their partitions.
func countEntries[T any](topics []T, partitionsOf func(*T) int) (partitions int) {
	for i := range topics {
		partitions += partitionsOf(&topics[i])
	}
	return max(partitions, len(topics))
}

// distinct drops repeats, which would multiply the reply's size.
func distinct[T any](entries []T, name func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(entries, func(entry T) (repeated bool) {
		repeated, seen[name(entry)] = seen[name(entry)], true
		return repeated
	})
}
