// Package spare keeps values for reuse, for callers that already hold a lock.
// It holds a handful itself, and passes the rest to the garbage collector's care
// a box at a time, which spreads the cost of a sync.Pool over many values.
package spare

import "sync"

type box[T any] struct {
	n      int
	values [31]*T
}

// shelf holds the boxes that are not in use.
type shelf struct{ full, empty sync.Pool }

// Stock holds spare values. Its zero value is empty. It does no locking.
type Stock[T any] struct {
	open  *box[T]
	shelf *shelf
}

// Share lets two new stocks take each other's full boxes. Each may have a lock of its own.
func (s *Stock[T]) Share(other *Stock[T]) {
	s.shelf = new(shelf)
	other.shelf = s.shelf
}

// Get returns a spare value, or nil.
func (s *Stock[T]) Get() *T {
	b := s.open
	if b == nil || b.n == 0 {
		if b = s.restock(); b == nil {
			return nil
		}
	}
	b.n--
	v := b.values[b.n]
	b.values[b.n] = nil
	return v
}

// restock opens a full box, if there is one.
func (s *Stock[T]) restock() *box[T] {
	if s.shelf == nil {
		return nil
	}
	full, ok := s.shelf.full.Get().(*box[T])
	if ok {
		if s.open != nil {
			s.shelf.empty.Put(s.open)
		}
		s.open = full
	}
	return full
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
	if s.shelf == nil {
		s.shelf = new(shelf)
	}
	if s.open != nil {
		s.shelf.full.Put(s.open)
	}
	if s.open, _ = s.shelf.empty.Get().(*box[T]); s.open == nil {
		s.open = new(box[T])
	}
	return s.open
}
