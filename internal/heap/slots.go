package heap

import "math/bits"

type slot[T any] struct {
	key   int64
	seq   uint64
	value *T
}

func (s *slot[T]) before(o *slot[T]) bool { return s.less(o) != 0 }

// less is before as 1 or 0. It has no branch, which among siblings would be mispredicted half the time.
func (s *slot[T]) less(o *slot[T]) int {
	const sign = 1 << 63
	_, borrow := bits.Sub64(s.seq, o.seq, 0)
	_, borrow = bits.Sub64(uint64(s.key)^sign, uint64(o.key)^sign, borrow)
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

// sorted returns the slots of from in order, and spoils from. It is a merge sort
// with less inlined and no branch on it, which slices.SortFunc cannot offer.
func sorted[T any](from []slot[T]) []slot[T] {
	n := len(from)
	to := make([]slot[T], n)
	for width := 1; width < n; width *= 2 {
		for lo := 0; lo < n; lo += 2 * width {
			mid, hi := min(lo+width, n), min(lo+2*width, n)
			i, j, k := lo, mid, lo
			for ; i < mid && j < hi; k++ {
				right := from[j].less(&from[i])
				to[k] = from[i+(j-i)*right]
				i, j = i+1-right, j+right
			}
			k += copy(to[k:], from[i:mid])
			copy(to[k:], from[j:hi])
		}
		from, to = to, from
	}
	return from
}
