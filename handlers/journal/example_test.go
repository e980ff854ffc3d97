package journal_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"

	"github.com/sluice/sluice/handlers/journal"
)

// A table is the smallest journal. It keeps each key's last value, which is as safe at once as it will ever be.
type table map[string][]byte

func alreadySafe() (bool, error) { return true, nil }

func (t table) Open(_ context.Context, replay func(journal.Record) error, _ func()) (journal.Receipt, error) {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if err := replay(journal.Record{Key: []byte(key), Value: t[key]}); err != nil {
			return nil, err
		}
	}
	return alreadySafe, nil
}

func (t table) Append(records []journal.Record) (journal.Receipt, error) {
	for _, r := range records {
		if r.Value == nil {
			delete(t, string(r.Key))
		} else {
			t[string(r.Key)] = r.Value
		}
	}
	return alreadySafe, nil
}

// What one coordinator appends is replayed to the next.
func Example() {
	var j journal.Journal = table{}
	_, err := j.Append([]journal.Record{
		{Key: []byte("a"), Value: []byte("1")},
		{Key: []byte("b"), Value: []byte("2")},
		{Key: []byte("a")},
	})
	if err != nil {
		log.Fatal(err)
	}
	show := func(r journal.Record) error {
		fmt.Printf("%s=%s\n", r.Key, r.Value)
		return nil
	}
	if _, err := j.Open(context.Background(), show, func() {}); err != nil {
		log.Fatal(err)
	}
	// Output: b=2
}
