// Package deque is the work-stealing deque of Chase and Lev. One goroutine, the
// owner, pushes and pops at the bottom. Any goroutine may steal at the top.
// Nothing here locks or blocks.
package deque

import "sync/atomic"

// minSlots is the size of the ring that a deque starts with and returns to.
const minSlots = 64

// A Deque holds the items whose indexes are in [top, bottom). Its zero value is empty.
//
// Top only rises, and always by compare-and-swap, so whoever moves it from i
// has item i. The owner takes other items without one: it lowers bottom and
// then reads top, while a thief reads top and then bottom. Go's atomics are
// sequentially consistent, so the two can both reach for an item only if it is
// the last, and for that one the owner competes as a thief does.
type Deque[T any] struct {
	_      [128]byte // keeps each end on cache lines of its own
	top    atomic.Int64
	_      [128]byte
	bottom atomic.Int64            // written by the owner
	ring   atomic.Pointer[ring[T]] // written by the owner; nil until the first Push
	_      [128]byte
}

// A ring's length is a power of two. A thief may still read a ring that has been
// replaced: it finds there either the right item, or one that it fails to steal.
type ring[T any] []atomic.Pointer[T]

func (r ring[T]) slot(i int64) *atomic.Pointer[T] { return &r[i&int64(len(r)-1)] }

// Len returns the number of items. Thieves may lower it at any time. Only the owner may call it.
func (d *Deque[T]) Len() int { return int(d.bottom.Load() - d.top.Load()) }

// Push adds x, which must not be nil. Only the owner may call it.
//
// It reports whether x became the oldest item. If not, x will either be popped
// or be visible to the thief that steals the item before it.
func (d *Deque[T]) Push(x *T) (oldest bool) {
	b, r := d.bottom.Load(), d.ring.Load()
	if r == nil || b-d.top.Load() >= int64(len(*r)) {
		r = d.grow()
	}
	r.slot(b).Store(x)
	d.bottom.Store(b + 1)
	return d.top.Load() == b
}

// grow moves the items to a ring with room for as many again.
func (d *Deque[T]) grow() *ring[T] {
	old, size := d.ring.Load(), minSlots
	if old != nil {
		size = 2 * len(*old)
	}
	r := make(ring[T], size)
	for i, b := d.top.Load(), d.bottom.Load(); i < b; i++ {
		r.slot(i).Store(old.slot(i).Load())
	}
	d.ring.Store(&r)
	return &r
}

// Newest returns the item that Pop would return unless a thief takes it first,
// or nil if there is none. Only the owner may call it.
func (d *Deque[T]) Newest() *T {
	b := d.bottom.Load()
	if b == d.top.Load() {
		return nil
	}
	return d.ring.Load().slot(b - 1).Load()
}

// Pop removes and returns the newest item, or nil if there is none. If it finds
// or leaves the deque empty, it gives up a ring that has grown. Only the owner may call it.
func (d *Deque[T]) Pop() *T {
	b, r := d.bottom.Load()-1, d.ring.Load()
	d.bottom.Store(b)
	t := d.top.Load()
	if t < b {
		return r.slot(b).Swap(nil)
	}
	var x *T
	if t == b && d.top.CompareAndSwap(t, t+1) {
		x = r.slot(b).Swap(nil)
	}
	d.bottom.Store(b + 1)
	if r != nil && len(*r) > minSlots {
		small := make(ring[T], minSlots)
		d.ring.Store(&small)
	}
	return x
}

// A Sighting is an item that was the oldest in its deque when a thief looked.
type Sighting[T any] struct {
	Item  *T // nil if the deque was empty
	index int64
	slot  *atomic.Pointer[T]
}

// Oldest looks at the oldest item and leaves it in place.
func (d *Deque[T]) Oldest() Sighting[T] {
	for {
		t := d.top.Load()
		if t >= d.bottom.Load() {
			return Sighting[T]{}
		}
		slot := d.ring.Load().slot(t)
		if x := slot.Load(); x != nil && d.top.Load() == t {
			return Sighting[T]{x, t, slot}
		}
	}
}

// Steal removes the item that Oldest saw, and reports false if it has been taken
// since. An item that is stolen must not be pushed again until Steal has returned.
func (d *Deque[T]) Steal(s Sighting[T]) bool {
	if !d.top.CompareAndSwap(s.index, s.index+1) {
		return false
	}
	s.slot.CompareAndSwap(s.Item, nil) // the owner may have filled the slot again
	return true
}
