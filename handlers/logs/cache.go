package logs

import "sync"

// chunkOverhead is about what a chunk costs to keep or to read, apart from its bytes.
const chunkOverhead = 256

// A cache holds the chunks that were stored last, whichever their logs.
type cache struct {
	mu    sync.RWMutex
	room  int
	order []*log // for each chunk, oldest first
}

func (c *cache) add(logs []*log, chunks []Chunk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, l := range logs {
		l.tail = append(l.tail, chunks[i])
		c.room -= cap(chunks[i].Data) + chunkOverhead
	}
	c.order = append(c.order, logs...)
	for c.room < 0 {
		c.room += c.order[0].evictOldest()
		c.order = c.order[1:]
	}
}

// evictOldest returns the room that it makes. Readers share the tail's array, so the chunk cannot be
// cleared from it. The rest move to a new array once enough is held that way to be worth the copy.
func (l *log) evictOldest() int {
	size := cap(l.tail[0].Data) + chunkOverhead
	l.tail = l.tail[1:]
	l.evicted += size
	if l.evicted > len(l.tail)*chunkOverhead {
		l.tail = append([]Chunk(nil), l.tail...)
		l.evicted = 0
	}
	return size
}

// read is like a store's, but returns nothing unless it has the chunk that holds offset.
func (c *cache) read(l *log, offset int64, maxBytes int) []Chunk {
	c.mu.RLock()
	tail := l.tail
	c.mu.RUnlock()
	if len(tail) == 0 || tail[0].Offset > offset {
		return nil
	}
	return window(tail, offset, maxBytes)
}
