// Package fifo is a growable ring buffer.
package fifo

// Queue is a first-in, first-out list. The zero value is empty. It does no locking.
type Queue[T comparable] struct {
	ring       []T // its length is zero or a power of two
	head, size int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.size }

// At returns the item that has i others ahead of it.
func (q *Queue[T]) At(i int) T { return *q.slot(i) }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.size == len(q.ring) {
		ring := make([]T, max(4, 2*q.size))
		n := copy(ring, q.ring[q.head:])
		copy(ring[n:], q.ring[:q.head])
		q.ring, q.head = ring, 0
	}
	*q.slot(q.size) = item
	q.size++
}

// Pop removes and returns the front item, which must exist.
func (q *Queue[T]) Pop() T {
	var zero T
	item := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	return item
}

// PopBack removes and returns the newest item, which must exist.
func (q *Queue[T]) PopBack() T {
	var zero T
	q.size--
	item := q.At(q.size)
	*q.slot(q.size) = zero
	return item
}

// Remove takes the first occurrence of item out of the queue, if there is one.
func (q *Queue[T]) Remove(item T) {
	for i := range q.size {
		if q.At(i) == item {
			for ; i > 0; i-- {
				*q.slot(i) = q.At(i - 1)
			}
			q.Pop()
			return
		}
	}
}

func (q *Queue[T]) slot(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }
