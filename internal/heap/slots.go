package heap

import "math/bits"

type slot[T any] struct {
	key   int64
	seq   uint64
	value *T
}

// field returns the key or the seq, as an unsigned number in the same order.
func (s *slot[T]) field(key bool) uint64 {
	if key {
		return uint64(s.key) ^ 1<<63
	}
	return s.seq
}

func (s *slot[T]) before(o *slot[T]) bool { return s.less(o) != 0 }

// less is before as 1 or 0. It has no branch, which among siblings would be mispredicted half the time.
func (s *slot[T]) less(o *slot[T]) int {
	_, borrow := bits.Sub64(s.seq, o.seq, 0)
	_, borrow = bits.Sub64(s.field(true), o.field(true), borrow)
	return int(borrow)
}

const pageLen = 256

// slots is an array in pages. Its indexes run from root up to end.
type slots[T any] struct {
	pages []*[pageLen]slot[T]
	n     int
}

func (a *slots[T]) end() int          { return root + a.n }
func (a *slots[T]) at(i int) *slot[T] { return &a.pages[uint(i)/pageLen][uint(i)%pageLen] }

// from returns the slots from i to the end of its page.
func (a *slots[T]) from(i int) []slot[T] { return a.pages[uint(i)/pageLen][uint(i)%pageLen:] }

// grow adds a slot at the end, and returns its index.
func (a *slots[T]) grow() int {
	i := a.end()
	if i/pageLen == len(a.pages) {
		a.pages = append(a.pages, new([pageLen]slot[T]))
	}
	a.n++
	return i
}

// shrink removes the last slot, and returns what it held.
func (a *slots[T]) shrink() slot[T] {
	a.n--
	at := a.at(a.end())
	last := *at
	at.value = nil
	// One empty page stays, so that a length that hovers at a page's edge allocates nothing.
	if keep := a.end()/pageLen + 2; len(a.pages) > keep {
		a.pages[keep] = nil
		a.pages = a.pages[:keep]
		if cap(a.pages) > 4*keep+16 {
			a.pages = append([]*[pageLen]slot[T](nil), a.pages...)
		}
	}
	return last
}
