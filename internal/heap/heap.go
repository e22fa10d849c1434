// Package heap is a four-way min-heap that keeps equal keys in order of arrival
// and can remove any value in O(log n). It lives in pages, so it never copies
// itself to grow and its memory follows its length. It does no locking.
package heap

type slot[T any] struct {
	key   int64
	seq   uint64
	value *T
}

func (s *slot[T]) before(o *slot[T]) bool {
	return s.key < o.key || s.key == o.key && s.seq < o.seq
}

const (
	pageLen = 256
	// root is the index of the least value. With it at 3, the children of i
	// start at 4i-8, so siblings always share a page.
	root = 3
)

func parent(i int) int     { return i/4 + 2 }
func firstChild(i int) int { return 4*i - 8 }

// Heap holds values of type *T. Set Moved before use.
type Heap[T any] struct {
	// Moved is told a value's index whenever that changes.
	Moved func(v *T, index int)

	pages []*[pageLen]slot[T]
	n     int
	seq   uint64
}

func (h *Heap[T]) at(i int) *slot[T] { return &h.pages[uint(i)/pageLen][uint(i)%pageLen] }

// Len returns the number of values.
func (h *Heap[T]) Len() int { return h.n }

// Min returns the least value and its key. The heap must not be empty.
func (h *Heap[T]) Min() (*T, int64) {
	s := h.at(root)
	return s.value, s.key
}

// Values returns the values, in no particular order.
func (h *Heap[T]) Values() []*T {
	values := make([]*T, h.n)
	for i := range values {
		values[i] = h.at(root + i).value
	}
	return values
}

// Push adds v, behind the values that have the same key.
func (h *Heap[T]) Push(v *T, key int64) {
	i := root + h.n
	if i/pageLen == len(h.pages) {
		h.pages = append(h.pages, new([pageLen]slot[T]))
	}
	h.n++
	h.seq++
	h.up(i, slot[T]{key, h.seq, v})
}

// Remove takes out the value at index i.
func (h *Heap[T]) Remove(i int) {
	h.n--
	end := root + h.n
	last := *h.at(end)
	*h.at(end) = slot[T]{}
	if i != end {
		h.place(i, last)
	}
	// One empty page stays, so that a length that hovers at a page's edge allocates nothing.
	if keep := end/pageLen + 2; len(h.pages) > keep {
		h.pages[keep] = nil
		h.pages = h.pages[:keep]
		if cap(h.pages) > 4*keep+16 {
			h.pages = append([]*[pageLen]slot[T](nil), h.pages...)
		}
	}
}

// RemoveMin takes out the least value.
func (h *Heap[T]) RemoveMin() { h.Remove(root) }

// Rekey changes the key of the value at index i. Among equal keys it keeps its order of arrival.
func (h *Heap[T]) Rekey(i int, key int64) {
	s := *h.at(i)
	s.key = key
	h.place(i, s)
}

// place puts s where it belongs, given that index i is vacant.
func (h *Heap[T]) place(i int, s slot[T]) {
	if i > root && s.before(h.at(parent(i))) {
		h.up(i, s)
	} else {
		h.down(i, s)
	}
}

func (h *Heap[T]) up(i int, s slot[T]) {
	for i > root {
		above := h.at(parent(i))
		if !s.before(above) {
			break
		}
		h.set(i, *above)
		i = parent(i)
	}
	h.set(i, s)
}

func (h *Heap[T]) down(i int, s slot[T]) {
	for end := root + h.n; firstChild(i) < end; {
		first := firstChild(i)
		children := h.pages[first/pageLen][first%pageLen:][:min(4, end-first)]
		least := 0
		for c := 1; c < len(children); c++ {
			if children[c].before(&children[least]) {
				least = c
			}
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
	*h.at(i) = s
	h.Moved(s.value, i)
}
