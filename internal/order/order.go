// Package order keeps values by priority, and by arrival among equals. It is the
// order of the LIFO and priority queues and of a bulkhead's line. An operation
// costs O(log priorities in use) at worst, and constant time at priority 0. Nodes
// live inside the values, and memory follows the length. It does no locking.
package order

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/spare"
	"github.com/executor/executor/internal/table"
)

// Node is a value's place in a queue.
type Node[T any] struct {
	link    list.Node[Node[T]]
	value   *T
	level   *level[T] // nil for priority 0
	arrival int64
	counted bool
}

// Linked reports whether n is in a queue.
func (n *Node[T]) Linked() bool { return n.value != nil }

// Counted reports whether n is in a queue as a counted value.
func (n *Node[T]) Counted() bool { return n.counted }

func (n *Node[T]) priority() int {
	if n.level == nil {
		return 0
	}
	return n.level.priority
}

// Queue holds values of two kinds: counted ones, which take room and can be
// evicted, and the rest. Both are served in one order. Its zero value is empty.
type Queue[T any] struct {
	counted, uncounted part[T]
	arrivals           int64
}

// part holds the values of one kind.
type part[T any] struct {
	len    int
	zero   list.List[Node[T]] // those of priority 0
	others *levels[T]         // nil until there is another priority
}

func (q *Queue[T]) part(counted bool) *part[T] {
	if counted {
		return &q.counted
	}
	return &q.uncounted
}

// Len returns the number of values.
func (q *Queue[T]) Len() int { return q.counted.len + q.uncounted.len }

// Counted returns the number of counted values.
func (q *Queue[T]) Counted() int { return q.counted.len }

// Push adds v through n, behind the values of the same priority.
func (q *Queue[T]) Push(n *Node[T], v *T, priority int, counted bool) {
	q.add(n, v, priority, counted).Push(&n.link, n)
}

// PushFront adds v through n, ahead of the values of the same priority.
func (q *Queue[T]) PushFront(n *Node[T], v *T, priority int, counted bool) {
	q.add(n, v, priority, counted).PushFront(&n.link, n)
	n.arrival = -n.arrival
}

func (q *Queue[T]) add(n *Node[T], v *T, priority int, counted bool) *list.List[Node[T]] {
	p := q.part(counted)
	p.len++
	q.arrivals++
	n.value, n.arrival, n.counted = v, q.arrivals, counted
	if priority != 0 {
		if p.others == nil {
			p.others = &levels[T]{lowest: levelHeap[T]{side: lowSide}}
		}
		n.level = p.others.get(priority)
	}
	return p.listOf(n)
}

func (p *part[T]) listOf(n *Node[T]) *list.List[Node[T]] {
	if n.level == nil {
		return &p.zero
	}
	return &n.level.nodes
}

// Remove takes out n, which must be in q.
func (q *Queue[T]) Remove(n *Node[T]) {
	p := q.part(n.counted)
	p.len--
	p.listOf(n).Remove(&n.link)
	if l := n.level; l != nil && l.nodes.Empty() {
		p.others.remove(l)
	}
	n.value, n.level, n.counted = nil, nil, false
}

// Replace puts v, through n, in the place of old. If the priority differs, it is Remove and Push.
func (q *Queue[T]) Replace(old, n *Node[T], v *T, priority int) {
	if counted := old.counted; priority != old.priority() {
		q.Remove(old)
		q.Push(n, v, priority, counted)
		return
	}
	n.value, n.level, n.arrival, n.counted = v, old.level, old.arrival, old.counted
	q.part(n.counted).listOf(n).Replace(&old.link, &n.link, n)
	*old = Node[T]{}
}

// First returns the oldest value of the highest priority, or nil.
func (q *Queue[T]) First() *T {
	a, b := q.counted.oldestAt(highSide), q.uncounted.oldestAt(highSide)
	if a == nil || b != nil && cmp.Or(cmp.Compare(a.priority(), b.priority()), cmp.Compare(b.arrival, a.arrival)) < 0 {
		a = b
	}
	return a.get()
}

// Newest returns the latest value of priority 0, or nil.
func (q *Queue[T]) Newest() *T {
	a, b := q.counted.zero.Back(), q.uncounted.zero.Back()
	if a == nil || b != nil && b.arrival > a.arrival {
		a = b
	}
	return a.get()
}

// NewestCounted returns the latest counted value of priority 0, or nil.
func (q *Queue[T]) NewestCounted() *T { return q.counted.zero.Back().get() }

// OldestUncounted returns the oldest value of priority 0 that is not counted, or nil.
func (q *Queue[T]) OldestUncounted() *T { return q.uncounted.zero.Front().get() }

// Victim returns the oldest counted value of the lowest priority, or nil.
func (q *Queue[T]) Victim() *T { return q.counted.oldestAt(lowSide).get() }

func (n *Node[T]) get() *T {
	if n == nil {
		return nil
	}
	return n.value
}

// oldestAt returns the oldest node of the highest or the lowest priority, or nil.
func (p *part[T]) oldestAt(s side) *Node[T] {
	if p.others != nil && p.others.highest.Len() > 0 {
		h := &p.others.highest
		if s == lowSide {
			h = &p.others.lowest
		}
		if l := h.levels[0]; p.zero.Empty() || s.before(l.priority, 0) {
			return l.nodes.Front()
		}
	}
	return p.zero.Front()
}

// Reprioritize gives every value the priority that the function returns, and keeps the order of arrival.
func (q *Queue[T]) Reprioritize(priority func(*T) int) {
	for _, n := range q.nodes() {
		v, arrival, counted := n.value, n.arrival, n.counted
		q.Remove(n)
		q.Push(n, v, priority(v), counted)
		n.arrival = arrival
	}
}

// Values returns the values in order of arrival.
func (q *Queue[T]) Values() (values []*T) {
	for _, n := range q.nodes() {
		values = append(values, n.value)
	}
	return values
}

func (q *Queue[T]) nodes() (nodes []*Node[T]) {
	for _, p := range []*part[T]{&q.counted, &q.uncounted} {
		nodes = slices.AppendSeq(nodes, p.zero.All())
		if p.others != nil {
			for _, l := range p.others.highest.levels {
				nodes = slices.AppendSeq(nodes, l.nodes.All())
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *Node[T]) int { return cmp.Compare(a.arrival, b.arrival) })
	return nodes
}

// level holds the values of one priority.
type level[T any] struct {
	nodes    list.List[Node[T]]
	priority int
	entry    table.Entry[int, level[T]]
	index    [2]int // in the heap of each side
}

// levels holds the levels that are in use.
type levels[T any] struct {
	byPriority      table.Table[int, level[T]]
	highest, lowest levelHeap[T]
	unused          spare.Stock[level[T]]
}

func (ls *levels[T]) get(priority int) *level[T] {
	key := table.KeyOf(priority)
	l := ls.byPriority.Get(key)
	if l == nil {
		if l = ls.unused.Get(); l == nil {
			l = new(level[T])
		}
		l.priority = priority
		ls.byPriority.Add(&l.entry, key, l)
		heap.Push(&ls.highest, l)
		heap.Push(&ls.lowest, l)
	}
	return l
}

func (ls *levels[T]) remove(l *level[T]) {
	heap.Remove(&ls.highest, l.index[highSide])
	heap.Remove(&ls.lowest, l.index[lowSide])
	ls.byPriority.Remove(&l.entry)
	ls.unused.Put(l)
}

// side is one end of the range of priorities.
type side int

const (
	highSide side = iota
	lowSide
)

func (s side) before(a, b int) bool { return a > b == (s == highSide) }

// levelHeap has the level that is furthest to its side on top.
type levelHeap[T any] struct {
	side   side
	levels []*level[T]
}

func (h *levelHeap[T]) Len() int { return len(h.levels) }

func (h *levelHeap[T]) Less(i, j int) bool {
	return h.side.before(h.levels[i].priority, h.levels[j].priority)
}

func (h *levelHeap[T]) Swap(i, j int) {
	h.levels[i], h.levels[j] = h.levels[j], h.levels[i]
	h.levels[i].index[h.side], h.levels[j].index[h.side] = i, j
}

func (h *levelHeap[T]) Push(v any) {
	l := v.(*level[T])
	l.index[h.side] = len(h.levels)
	h.levels = append(h.levels, l)
}

func (h *levelHeap[T]) Pop() any {
	last := len(h.levels) - 1
	h.levels[last] = nil
	if h.levels = h.levels[:last]; cap(h.levels) > 4*last+64 {
		h.levels = slices.Clone(h.levels)
	}
	return nil
}
