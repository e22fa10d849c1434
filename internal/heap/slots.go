package heap

import (
	"math"
	"math/bits"
)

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

// sorted returns the slots of from in order, and spoils from. It is a radix sort,
// by seq and then by key, over only the bits in which the slots differ. Keys that
// come due together lie close, so it takes a few passes where comparing takes twenty.
func sorted[T any](from []slot[T]) []slot[T] {
	const digitBits = 10
	to := make([]slot[T], len(from))
	for _, byKey := range []bool{false, true} {
		lo, hi := uint64(math.MaxUint64), uint64(0)
		for i := range from {
			lo, hi = min(lo, from[i].field(byKey)), max(hi, from[i].field(byKey))
		}
		for shift := 0; len(from) > 0 && (hi-lo)>>shift > 0; shift += digitBits {
			var next [1 << digitBits]int // for each digit, its count and then where its next slot goes
			digit := func(i int) uint64 { return (from[i].field(byKey) - lo) >> shift % (1 << digitBits) }
			for i := range from {
				next[digit(i)]++
			}
			at := 0
			for d, count := range &next {
				next[d], at = at, at+count
			}
			for i := range from {
				d := digit(i)
				to[next[d]] = from[i]
				next[d]++
			}
			from, to = to, from
		}
	}
	return from
}
