package heap

import (
	"math"
	"slices"
)

// ExpectTaking says that the values with keys up to limit are being removed, the least first. Call
// it for each. If they are many, and a good part of all, it sorts them. It costs O(log n), amortised.
func (h *Heap[T]) ExpectTaking(limit int64) {
	if h.ordered.n < minRun || h.run.n > 0 {
		return
	}
	if limit != h.limit {
		h.limit, h.taken = limit, 0
	}
	if h.taken++; h.taken < h.ordered.n/64 { // these calls pay for the look at every value
		return
	}
	h.taken = 0
	n := 0
	for i := root; i < h.ordered.end(); i++ {
		if h.ordered.at(i).key <= limit {
			n++
		}
	}
	if n < max(minRun, h.ordered.n/2) {
		return
	}
	all, low := h.ordered, make([]slot[T], 0, n)
	h.ordered = slots[T]{}
	for i := root; i < all.end(); i++ {
		if s := all.at(i); s.key <= limit {
			low = append(low, *s)
		} else {
			h.up(h.ordered.grow(), *s)
		}
	}
	for _, s := range slices.Backward(sorted(low)) {
		i := h.run.grow()
		*h.run.at(i) = s
		h.Moved(s.value, runBase+i)
	}
}

// removeFromRun leaves a hole at i. If the run is then mostly holes, its values go back to the heap.
func (h *Heap[T]) removeFromRun(i int) {
	h.run.at(i).value = nil
	h.holes++
	sparse := h.holes > h.run.n/2
	for h.run.n > 0 && (sparse || h.run.at(h.run.end()-1).value == nil) {
		if s := h.run.shrink(); s.value == nil {
			h.holes--
		} else {
			h.up(h.ordered.grow(), s)
		}
	}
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
