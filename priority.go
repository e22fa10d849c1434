package executor

import (
	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/spare"
	"github.com/executor/executor/internal/table"
)

// prioritySource keeps a FIFO list for each priority in use, so a task costs
// O(log priorities) at worst, however many are queued.
type prioritySource struct {
	alwaysDue
	levels  table.Table[int, level]
	highest heap.Heap[level] // every level, for pop
	lowest  heap.Heap[level] // the levels that hold a possible victim, for evict
	unused  spare.Stock[level]
}

type level struct {
	taskList
	priority      int
	entry         table.Entry[int, level]
	counted       int // its tasks that count against the capacity
	highAt, lowAt int // its indexes in the two heaps
}

func newPrioritySource() *prioritySource {
	s := new(prioritySource)
	s.highest.Moved = func(l *level, i int) { l.highAt = i }
	s.lowest.Moved = func(l *level, i int) { l.lowAt = i }
	return s
}

func (s *prioritySource) push(e entry) {
	t := e.Ref
	key := table.KeyOf(t.x.priority)
	l := s.levels.Get(key)
	if l == nil {
		if l = s.unused.Get(); l == nil {
			l = new(level)
		}
		l.priority = t.x.priority
		s.levels.Add(&l.entry, key, l)
		s.highest.Push(l, ^int64(l.priority)) // reverses the order, and cannot overflow
	}
	l.add(t)
	if !t.isExempt() {
		if l.counted++; l.counted == 1 {
			s.lowest.Push(l, int64(l.priority))
		}
	}
}

func (s *prioritySource) take(l *level, t *task) (entry, bool) {
	l.remove(t)
	if !t.isExempt() {
		if l.counted--; l.counted == 0 {
			s.lowest.Remove(l.lowAt)
		}
	}
	if l.Empty() {
		s.highest.Remove(l.highAt)
		s.levels.Remove(&l.entry)
		s.unused.Put(l)
	}
	return entry{Ref: t}, true
}

func (s *prioritySource) pop() (entry, bool) {
	if s.highest.Len() == 0 {
		return entry{}, false
	}
	l, _ := s.highest.Min()
	return s.take(l, l.Front())
}

func (s *prioritySource) remove(t *task) { s.take(s.levels.Get(table.KeyOf(t.x.priority)), t) }

func (s *prioritySource) evict(newcomer *task) (entry, bool) {
	l, _ := s.lowest.Min()
	if newcomer.x.priority < l.priority {
		return entry{}, false
	}
	return s.take(l, l.oldestCounted())
}
