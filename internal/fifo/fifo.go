// Package fifo is a first-in, first-out queue with two ends that can be used at
// the same time, each under a lock of the caller's. Its memory follows its
// length, and an item can be removed from the middle.
package fifo

import (
	"iter"
	"sync"
	"sync/atomic"
)

// Item is a bare function or a reference to a T. One that has neither is a hole.
type Item[T any] struct {
	Func func()
	Ref  *T
}

func (it *Item[T]) hole() bool { return it.Func == nil && it.Ref == nil }

// chunkLen fills the allocator's 2 KiB class, with the link and its own header.
const chunkLen = 127

type chunk[T any] struct {
	items [chunkLen]Item[T]
	next  *chunk[T] // written by the back end, before it publishes the next chunk's first item
}

// spare holds empty chunks.
var spare sync.Pool

func newChunk[T any]() *chunk[T] {
	if c, ok := spare.Get().(*chunk[T]); ok {
		return c
	}
	return new(chunk[T])
}

// Queue is a chain of chunks. The front end's fields come first and the back
// end's last, so that a struct around it can keep each end's lock beside them.
type Queue[T any] struct {
	// Guarded by the front lock.
	head    *chunk[T]
	headAt  int    // the next slot of head to read
	read    uint64 // slots read so far
	visible uint64 // the last reading of written
	holes   int    // holes between the ends

	moved func(*Item[T]) // immutable

	_ [128]byte

	// Guarded by the back lock. The front end also loads written.
	tail    *chunk[T]
	tailAt  int           // the next slot of tail to write
	written atomic.Uint64 // slots published so far
}

// Init prepares q. It calls moved with an item's slot whenever an item with a
// Ref gets a new one through [Queue.Remove].
func (q *Queue[T]) Init(moved func(*Item[T])) {
	q.moved = moved
	q.head = newChunk[T]()
	q.tail = q.head
}

// Reserve returns the slot at the back. The front end does not see what is
// written there until Publish. It needs the back lock.
func (q *Queue[T]) Reserve() *Item[T] {
	if q.tailAt == chunkLen {
		q.grow()
	}
	return &q.tail.items[q.tailAt]
}

func (q *Queue[T]) grow() {
	c := newChunk[T]()
	q.tail.next = c
	q.tail, q.tailAt = c, 0
}

// Publish adds the reserved slot to the queue. It needs the back lock.
func (q *Queue[T]) Publish() {
	q.tailAt++
	q.written.Add(1)
}

// Pop removes the oldest item, if there is one. It needs the front lock.
func (q *Queue[T]) Pop() (Item[T], bool) {
	for {
		if q.read == q.visible {
			if q.visible = q.written.Load(); q.read == q.visible {
				return Item[T]{}, false
			}
		}
		if q.headAt == chunkLen {
			q.advance()
		}
		slot := &q.head.items[q.headAt]
		q.headAt++
		q.read++
		if it := *slot; !it.hole() {
			*slot = Item[T]{}
			return it, true
		}
		q.holes--
	}
}

func (q *Queue[T]) advance() {
	c := q.head
	q.head, q.headAt = c.next, 0
	c.next = nil
	spare.Put(c)
}

// Remove takes out the item in slot, in amortized constant time. It needs both locks.
func (q *Queue[T]) Remove(slot *Item[T]) {
	*slot = Item[T]{}
	q.holes++
	q.visible = q.written.Load()
	q.trim()
	if slots := int(q.visible - q.read); q.holes > chunkLen && q.holes > slots/2 {
		q.compact(slots - q.holes)
	}
}

// trim drops the holes at the front.
func (q *Queue[T]) trim() {
	for q.holes > 0 {
		if q.headAt == chunkLen {
			q.advance()
		}
		if !q.head.items[q.headAt].hole() {
			return
		}
		q.headAt++
		q.read++
		q.holes--
	}
}

// compact sends each of the n items once round the queue, which sheds the holes.
func (q *Queue[T]) compact(n int) {
	for range n {
		it, _ := q.Pop()
		slot := q.Reserve()
		if *slot = it; it.Ref != nil {
			q.moved(slot)
		}
		q.Publish()
	}
	q.visible = q.written.Load()
	q.trim()
}

// All yields the slots of the items, oldest first. It needs both locks, and
// the loop must not change the queue.
func (q *Queue[T]) All() iter.Seq[*Item[T]] {
	return func(yield func(*Item[T]) bool) {
		c, at := q.head, q.headAt
		for n := q.written.Load() - q.read; n > 0; n-- {
			if at == chunkLen {
				c, at = c.next, 0
			}
			if slot := &c.items[at]; !slot.hole() && !yield(slot) {
				return
			}
			at++
		}
	}
}
