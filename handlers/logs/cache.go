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
		oldest := c.order[0]
		c.room += cap(oldest.tail[0].Data) + chunkOverhead
		c.order, oldest.tail = c.order[1:], oldest.tail[1:]
		if len(oldest.tail) == 0 {
			oldest.tail = nil
		}
	}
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
