// Package heap is a four-way min-heap that keeps equal keys in order of arrival
// and can remove any value in O(log n). It lives in pages, so it never copies
// itself to grow and its memory follows its length. It does no locking.
package heap

import "math"

// The heap's least value is at index root. With that at 3, the children of i
// start at 4i-8, so siblings always share a page.
const root = 3

// runBase tells the indexes of the sorted run from those of the heap. Every index fits in 32 bits.
const runBase = 1 << 30

// minRun is the least number of values that are worth sorting.
const minRun = 4096

func parent(i int) int     { return i/4 + 2 }
func firstChild(i int) int { return 4*i - 8 }

// Heap holds values of type *T. Set Moved before use.
//
// Beside the ordered values it can hold deferred ones, which cost O(1) to add and
// to remove. Min ignores those until Order has brought them in.
//
// Taking a great many values off a heap misses the cache at every level. So
// ExpectTaking moves them to a sorted run, where each costs O(1) to remove.
type Heap[T any] struct {
	// Moved is told a value's index whenever that changes.
	Moved func(v *T, index int)

	ordered  slots[T] // at their index
	run      slots[T] // the least last, at their index less runBase; a slot with no value is a hole, and the last is none
	holes    int      // in run
	limit    int64    // of the latest call of ExpectTaking
	taken    int      // calls with that limit since it last looked at the values
	deferred slots[T] // at minus their index
	floor    int64    // no deferred key is below it
	seq      uint64
}

// Len returns the number of ordered values.
func (h *Heap[T]) Len() int { return h.ordered.n + h.run.n - h.holes }

// Min returns the least ordered value and its key. There must be one.
func (h *Heap[T]) Min() (*T, int64) {
	var s *slot[T]
	if h.run.n > 0 {
		s = h.run.at(h.run.end() - 1)
	}
	if s == nil || h.ordered.n > 0 && h.ordered.at(root).before(s) {
		s = h.ordered.at(root)
	}
	return s.value, s.key
}

// Deferred returns the number of deferred values, and a key that none of them is below.
func (h *Heap[T]) Deferred() (n int, floor int64) {
	if h.deferred.n == 0 {
		return 0, math.MaxInt64
	}
	return h.deferred.n, h.floor
}

// Holds reports whether v is at index i. It is false of a value that was there and has been taken.
func (h *Heap[T]) Holds(i int, v *T) bool {
	part := &h.ordered
	if i < 0 {
		part, i = &h.deferred, -i
	} else if i >= runBase {
		part, i = &h.run, i-runBase
	}
	return i >= root && i < part.end() && part.at(i).value == v
}

// Values returns all the values, in no particular order.
func (h *Heap[T]) Values() []*T {
	values := make([]*T, 0, h.Len()+h.deferred.n)
	for _, part := range []*slots[T]{&h.ordered, &h.run, &h.deferred} {
		for i := root; i < part.end(); i++ {
			if v := part.at(i).value; v != nil {
				values = append(values, v)
			}
		}
	}
	return values
}

// Push adds v, behind the values that have the same key.
func (h *Heap[T]) Push(v *T, key int64) {
	h.seq++
	h.up(h.ordered.grow(), slot[T]{key, h.seq, v})
}

// Defer is Push, but leaves v out of the order for now.
func (h *Heap[T]) Defer(v *T, key int64) {
	h.seq++
	_, floor := h.Deferred()
	h.floor = min(floor, key)
	h.setDeferred(h.deferred.grow(), slot[T]{key, h.seq, v})
}

// Order brings up to n deferred values into the order.
func (h *Heap[T]) Order(n int) {
	for range min(n, h.deferred.n) {
		h.up(h.ordered.grow(), h.deferred.shrink())
	}
}

// Remove takes out the value at index i.
func (h *Heap[T]) Remove(i int) {
	if i < 0 {
		if last := h.deferred.shrink(); -i != h.deferred.end() {
			h.setDeferred(-i, last)
		}
	} else if i >= runBase {
		h.removeFromRun(i - runBase)
	} else if last := h.ordered.shrink(); i != h.ordered.end() {
		h.place(i, last)
	}
}

// Rekey changes the key of the value at index i. Among equal keys it keeps its
// order of arrival. A deferred value whose key falls below the floor is ordered.
func (h *Heap[T]) Rekey(i int, key int64) {
	if i < 0 {
		h.deferred.at(-i).key = key
		if s := *h.deferred.at(-i); key < h.floor {
			h.Remove(i)
			h.up(h.ordered.grow(), s)
		}
		return
	}
	if i >= runBase {
		s := *h.run.at(i - runBase)
		s.key = key
		h.Remove(i)
		h.up(h.ordered.grow(), s)
		return
	}
	s := *h.ordered.at(i)
	s.key = key
	h.place(i, s)
}

// place puts s where it belongs, given that index i is vacant.
func (h *Heap[T]) place(i int, s slot[T]) {
	if i > root && s.before(h.ordered.at(parent(i))) {
		h.up(i, s)
	} else {
		h.down(i, s)
	}
}

func (h *Heap[T]) up(i int, s slot[T]) {
	for i > root {
		above := h.ordered.at(parent(i))
		if !s.before(above) {
			break
		}
		h.set(i, *above)
		i = parent(i)
	}
	h.set(i, s)
}

func (h *Heap[T]) down(i int, s slot[T]) {
	for end := h.ordered.end(); firstChild(i) < end; {
		first := firstChild(i)
		children := h.ordered.from(first)[:min(4, end-first)]
		least := 0
		for c := 1; c < len(children); c++ {
			least += (c - least) * children[c].less(&children[least])
		}
		if !children[least].before(&s) {
			break
		}
		h.set(i, children[least])
		i = first + least
	}
	h.set(i, s)
}

func (h *Heap[T]) set(i int, s slot[T]) {
	*h.ordered.at(i) = s
	h.Moved(s.value, i)
}

func (h *Heap[T]) setDeferred(i int, s slot[T]) {
	*h.deferred.at(i) = s
	h.Moved(s.value, -i)
}
