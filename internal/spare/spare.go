// Package spare keeps values for reuse, for callers that already hold a lock.
// It holds a handful itself, and passes the rest to the garbage collector's care
// a box at a time, which spreads the cost of a sync.Pool over many values.
package spare

import "sync"

type box[T any] struct {
	n      int
	values [31]*T
}

// Stock holds spare values. Its zero value is empty. It does no locking.
type Stock[T any] struct {
	open  *box[T]
	shelf *struct{ full, empty sync.Pool }
}

// Get returns a spare value, or nil.
func (s *Stock[T]) Get() *T {
	b := s.open
	if b == nil {
		return nil
	}
	if b.n == 0 {
		full, ok := s.shelf.full.Get().(*box[T])
		if !ok {
			return nil
		}
		s.shelf.empty.Put(b)
		b, s.open = full, full
	}
	b.n--
	v := b.values[b.n]
	b.values[b.n] = nil
	return v
}

// Put keeps v.
func (s *Stock[T]) Put(v *T) {
	b := s.open
	if b == nil || b.n == len(b.values) {
		b = s.replace()
	}
	b.values[b.n] = v
	b.n++
}

func (s *Stock[T]) replace() *box[T] {
	if s.open == nil {
		s.shelf = new(struct{ full, empty sync.Pool })
	} else {
		s.shelf.full.Put(s.open)
	}
	if s.open, _ = s.shelf.empty.Get().(*box[T]); s.open == nil {
		s.open = new(box[T])
	}
	return s.open
}
