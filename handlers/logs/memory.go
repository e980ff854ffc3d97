package logs

import (
	"context"
	"maps"
	"slices"
	"sort"
	"sync"
)

// Memory is a [Store] that lasts as long as its process. Only the topics' retention settings limit
// its size. The zero value is empty and ready.
type Memory struct {
	mu    sync.RWMutex
	epoch int64
	logs  map[string][]Chunk // no element ever changes, so readers share them
}

// Own implements [Store].
func (m *Memory) Own(context.Context) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.epoch++
	return m.epoch, nil
}

// List implements [Store].
func (m *Memory) List(context.Context) ([]string, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Keys(m.logs)), nil
}

// Append implements [Store].
func (m *Memory) Append(_ context.Context, epoch int64, chunks []Chunk) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch != m.epoch {
		return ErrFenced
	}
	if m.logs == nil {
		m.logs = map[string][]Chunk{}
	}
	for _, c := range chunks {
		held := m.logs[c.Log]
		if len(held) == 0 || held[len(held)-1].End <= c.Offset {
			m.logs[c.Log] = append(held, c)
		}
	}
	return nil
}

// Read implements [Store].
func (m *Memory) Read(_ context.Context, log string, offset int64, maxBytes int) ([]Chunk, error) {
	m.mu.RLock()
	held := m.logs[log]
	m.mu.RUnlock()
	return window(held, offset, maxBytes), nil
}

// Trim implements [Store].
func (m *Memory) Trim(_ context.Context, epoch int64, log string, offset int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch != m.epoch {
		return ErrFenced
	}
	if held, exists := m.logs[log]; exists {
		m.logs[log] = slices.Clone(after(held, offset))
	}
	return nil
}

// Delete implements [Store].
func (m *Memory) Delete(_ context.Context, epoch int64, log string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch != m.epoch {
		return ErrFenced
	}
	delete(m.logs, log)
	return nil
}

// after returns the chunks that end above offset.
func after(chunks []Chunk, offset int64) []Chunk {
	return chunks[sort.Search(len(chunks), func(i int) bool { return chunks[i].End > offset }):]
}

// window returns the first chunk that ends above offset, and those after it until they have maxBytes.
func window(chunks []Chunk, offset int64, maxBytes int) []Chunk {
	chunks = after(chunks, offset)
	for i := range chunks {
		maxBytes -= len(chunks[i].Data)
		if maxBytes <= 0 {
			return chunks[: i+1 : i+1]
		}
	}
	return slices.Clip(chunks)
}
