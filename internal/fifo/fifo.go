// Package fifo is a first-in, first-out queue with two ends that can be used at
// the same time, each under a lock of the caller's. The ends share no word: the
// front learns what the back has added only through Refresh. Its memory follows
// its length, and an item can be removed from the middle.
package fifo

import (
	"context"
	"iter"
	"sync"

	"github.com/executor/executor/internal/probe"
)

// Item is a function of either shape, or a reference to a T. One that has none of them is a hole.
// Keep it within 48 bytes: beyond that, floods of bare functions slow down markedly.
type Item[T any] struct {
	Func func()
	Ref  *T

	Call     func(context.Context) error
	Context  context.Context // for Call
	Priority int             // for Call
}

func (it *Item[T]) hole() bool { return it.Ref == nil && it.Func == nil && it.Call == nil }

// chunkLen fills the allocator's 6 KiB class, with the link and its own header.
const chunkLen = 127

type chunk[T any] struct {
	items [chunkLen]Item[T]
	next  *chunk[T]
}

// spare holds empty chunks.
var spare sync.Pool

func newChunk[T any]() *chunk[T] {
	if c, ok := spare.Get().(*chunk[T]); ok {
		return c
	}
	return new(chunk[T])
}

// Mark is a place in a queue.
type Mark[T any] struct {
	chunk *chunk[T]
	at    uint   // the slot of chunk; chunkLen stands for the first of the next
	n     uint64 // the slots before it since the queue began
}

// Queue is a chain of chunks. The front end's fields come first and the back
// end's last, so that a struct around it can keep each end's lock beside them.
type Queue[T any] struct {
	// Guarded by the front lock.
	front   Mark[T]
	visible uint64 // back.n at the last Refresh
	holes   int    // holes between the ends

	moved func(*Item[T]) // immutable

	_ [128]byte

	back Mark[T] // guarded by the back lock
}

// Init prepares q. It calls moved with an item's slot whenever an item with a
// Ref gets a new one through [Queue.Remove].
func (q *Queue[T]) Init(moved func(*Item[T])) {
	q.moved = moved
	q.front.chunk = newChunk[T]()
	q.back = q.front
}

// Push adds it at the back, and returns its slot. It needs the back lock.
func (q *Queue[T]) Push(it Item[T]) *Item[T] {
	slot := q.Extend()
	*slot = it
	return slot
}

// Extend adds a slot at the back, which the caller must fill before it releases the back lock.
func (q *Queue[T]) Extend() *Item[T] {
	b := &q.back
	if b.at >= chunkLen {
		b.chunk.next = newChunk[T]()
		b.chunk, b.at = b.chunk.next, 0
	}
	slot := &b.chunk.items[b.at]
	b.at++
	b.n++
	return slot
}

// PushFunc is a cheap attempt at Push: it adds a bare function if the last chunk has a slot left. It needs the back lock.
func (q *Queue[T]) PushFunc(fn func()) bool {
	b := &q.back
	if b.at >= chunkLen {
		return false
	}
	b.chunk.items[b.at].Func = fn
	b.at++
	b.n++
	return true
}

// Refresh lets the front end see all that has been pushed. It needs both locks.
func (q *Queue[T]) Refresh() { q.visible = q.back.n }

// Len returns the number of items. It needs both locks.
func (q *Queue[T]) Len() int { return int(q.back.n-q.front.n) - q.holes }

// PopFunc is a cheap attempt at Pop: it removes the oldest item if that is a bare
// function and close at hand, and otherwise returns nil. It needs the front lock.
func (q *Queue[T]) PopFunc() (fn func()) {
	if f := &q.front; f.n != q.visible && f.at < chunkLen {
		slot := &f.chunk.items[f.at]
		if fn = slot.Func; fn != nil {
			slot.Func = nil
			f.at++
			f.n++
		}
	}
	return fn
}

// PopCall is PopFunc for a function that takes a context. It drops the priority.
func (q *Queue[T]) PopCall() (fn func(context.Context) error, ctx context.Context) {
	if f := &q.front; f.n != q.visible && f.at < chunkLen {
		slot := &f.chunk.items[f.at]
		if fn, ctx = slot.Call, slot.Context; fn != nil {
			slot.Call, slot.Context, slot.Priority = nil, nil, 0
			f.at++
			f.n++
		}
	}
	return fn, ctx
}

// Pop moves the oldest item to it, if the front end can see one. It needs the front lock.
func (q *Queue[T]) Pop(it *Item[T]) bool {
	if f := &q.front; f.n == q.visible || (f.at >= chunkLen || q.holes > 0) && !q.trim() {
		return false
	}
	slot := &q.front.chunk.items[q.front.at]
	*it, *slot = *slot, Item[T]{}
	q.front.at++
	q.front.n++
	return true
}

// trim moves the front past holes and spent chunks, and reports whether it stands at an item.
func (q *Queue[T]) trim() bool {
	for f := &q.front; f.n != q.visible; {
		if f.at >= chunkLen {
			c := f.chunk
			f.chunk, f.at, c.next = c.next, 0, nil
			spare.Put(c)
		}
		if !f.chunk.items[f.at].hole() {
			return true
		}
		f.at++
		f.n++
		q.holes--
	}
	return false
}

// Remove takes out the item in slot, in amortized constant time. It needs both locks.
func (q *Queue[T]) Remove(slot *Item[T]) {
	*slot = Item[T]{}
	q.holes++
	q.Refresh()
	q.trim()
	if slots := int(q.visible - q.front.n); q.holes > chunkLen && q.holes > slots/2 {
		q.compact(slots - q.holes)
	}
}

// compact sends each of the n items once round the queue, which sheds the holes.
func (q *Queue[T]) compact(n int) {
	for range n {
		probe.Step()
		var it Item[T]
		q.Pop(&it)
		if slot := q.Push(it); it.Ref != nil {
			q.moved(slot)
		}
	}
	q.Refresh()
	q.trim()
}

// Back returns the place of the next item to be pushed. It needs the back lock.
func (q *Queue[T]) Back() Mark[T] { return q.back }

// From yields the places and slots of the items that are still there from m on,
// oldest first. The zero Mark yields them all, and so may any other after a Remove.
// It needs both locks, and the loop must not go on after changing the queue.
func (q *Queue[T]) From(m Mark[T]) iter.Seq2[Mark[T], *Item[T]] {
	return func(yield func(Mark[T], *Item[T]) bool) {
		if m.n <= q.front.n {
			m = q.front
		}
		for ; m.n != q.back.n; m.n, m.at = m.n+1, m.at+1 {
			if m.at >= chunkLen {
				m.chunk, m.at = m.chunk.next, 0
			}
			if slot := &m.chunk.items[m.at]; !slot.hole() && !yield(m, slot) {
				return
			}
		}
	}
}
