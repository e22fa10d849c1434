package forkjoin

// piecesPerWorker is enough pieces that the last to finish holds up little, even
// if costs are uneven, and few enough that forking them takes microseconds.
const piecesPerWorker = 64

// For calls body, in parallel, on non-empty ranges that together cover [lo, hi)
// once, and returns when all have ended. It does nothing if hi <= lo.
//
// The ranges depend only on lo, hi and the pool's parallelism: a long range is cut
// into 64 to 128 pieces for each worker. Every piece runs, even after a panic in
// another or the end of [Worker.Context].
func For(w *Worker, lo, hi int, body func(w *Worker, lo, hi int)) {
	if body == nil {
		panic(errNilFunc)
	}
	Reduce(w, lo, hi, func(w *Worker, lo, hi int) struct{} {
		body(w, lo, hi)
		return struct{}{}
	}, func(_, _ struct{}) struct{} { return struct{}{} })
}

// Reduce calls leaf on the ranges that [For] would use, and merges the results
// with combine, which always gets a left range's result and then its right
// neighbour's. So combine must be associative, but need not be commutative.
// Reduce returns the zero value if hi <= lo.
func Reduce[T any](w *Worker, lo, hi int, leaf func(w *Worker, lo, hi int) T, combine func(T, T) T) T {
	if leaf == nil || combine == nil {
		panic(errNilFunc)
	}
	pieces := piecesPerWorker * uint64(w.current().call.pool.parallelism)
	if hi <= lo {
		var zero T
		return zero
	}
	r := reduction[T]{leaf, combine, (span(lo, hi)-1)/pieces + 1}
	return r.over(w, lo, hi)
}

// span returns hi - lo, which may be too large for an int.
func span(lo, hi int) uint64 { return uint64(uint(hi) - uint(lo)) }

// A reduction is what the tasks of one Reduce share. It is immutable.
type reduction[T any] struct {
	leaf    func(w *Worker, lo, hi int) T
	combine func(T, T) T
	grain   uint64 // the longest range that is not split
}

func (r *reduction[T]) over(w *Worker, lo, hi int) T {
	n := span(lo, hi)
	if n <= r.grain {
		return r.leaf(w, lo, hi)
	}
	mid := lo + int(n/2)
	var left, right T
	Join(w,
		func(w *Worker) { left = r.over(w, lo, mid) },
		func(w *Worker) { right = r.over(w, mid, hi) })
	return r.combine(left, right)
}
