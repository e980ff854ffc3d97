package records

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Headers are a record's headers, in order. A key may repeat. They stay encoded until they are asked for, so
// that reading a record allocates nothing. The zero value has none.
type Headers struct {
	count   int32
	encoded []byte // well formed, and without the count
}

// Len is the number of headers.
func (h Headers) Len() int { return int(h.count) }

// All yields each key and its value, which is nil if it is null.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		s := scanner{window: h.encoded}
		for range h.count {
			if !yield(s.nullable(), s.nullable()) {
				return
			}
		}
	}
}

// Get returns the value of the last header with this key.
func (h Headers) Get(key string) (value []byte, found bool) {
	for k, v := range h.All() {
		if string(k) == key {
			value, found = v, true
		}
	}
	return value, found
}

// With returns a copy that has one more header at its end.
func (h Headers) With(key string, value []byte) Headers {
	encoded := kbin.AppendVarintString(slices.Clip(h.encoded), key)
	return Headers{count: h.count + 1, encoded: kbin.AppendVarintBytes(encoded, value)}
}

// Without returns a copy that has no header with this key.
func (h Headers) Without(key string) Headers {
	var kept Headers
	for k, v := range h.All() {
		if string(k) != key {
			kept.encoded = kbin.AppendVarintBytes(kbin.AppendVarintBytes(kept.encoded, k), v)
			kept.count++
		}
	}
	return kept
}
