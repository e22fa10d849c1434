// Package shed is the order of a queue that keeps its throughput under overload.
//
// An overloaded FIFO starts each task just before its caller gives up. This queue is a FIFO until
// its oldest task has waited for one mean run time, and serves the newest first from then on. That
// loses nothing, so a burst passes whole. Once a task has expired in the queue, or the queue has
// filled, the overload is taken to last: until the queue is next empty, it also sheds the tasks that
// have waited for longer than the mean run time.
//
// The package reads no clock and does no locking.
package shed

import (
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/list"
)

// Entry is a value's place in a [Queue].
type Entry[T any] struct {
	Value T
	// Protected keeps the value from being shed and from starving. It must not change while queued.
	Protected bool

	since time.Duration
	node  list.Node[Entry[T]]
}

// Queue orders entries. Its zero value is empty. Only [Queue.Ran] is safe for concurrent use.
type Queue[T any] struct {
	meanRun atomic.Int64 // a time.Duration; 0 until a task has ended

	sheddable, protected list.List[Entry[T]] // oldest first
	overloaded           bool
	protectedWentLast    bool
}

// runsInMean is roughly how many of the latest run times make up the mean.
const runsInMean = 32

// Ran records the run time of a task. Of two calls at once one may be lost, which a mean can bear.
func (q *Queue[T]) Ran(d time.Duration) {
	if mean := time.Duration(q.meanRun.Load()); mean > 0 {
		d = mean + (d-mean)/runsInMean
	}
	q.meanRun.Store(int64(d))
}

// Push adds e, which must be in no queue.
func (q *Queue[T]) Push(e *Entry[T], now time.Duration) {
	e.since = now
	q.listOf(e).Push(&e.node, e)
}

// Remove takes out e, which must be in q.
func (q *Queue[T]) Remove(e *Entry[T]) {
	q.listOf(e).Remove(&e.node)
	if q.sheddable.Empty() {
		q.overloaded = false
	}
}

// Expire takes out e, whose caller has run out of time. That is a sign of lasting overload.
func (q *Queue[T]) Expire(e *Entry[T]) {
	q.overloaded = q.overloaded || !e.Protected
	q.Remove(e)
}

// Evict takes out and returns the entry to shed because the queue is full, or nil if all are protected.
func (q *Queue[T]) Evict() *Entry[T] {
	e := q.sheddable.Front()
	if e != nil {
		q.Expire(e)
	}
	return e
}

// Shed takes out and returns an entry that has waited too long to be of use, or nil. Call it until
// it returns nil before each [Queue.Pop].
func (q *Queue[T]) Shed(now time.Duration) *Entry[T] {
	e := q.sheddable.Front()
	if !q.overloaded || !q.stale(e, now) {
		return nil
	}
	q.Remove(e)
	return e
}

// Pop takes out and returns the entry to run next, or nil.
func (q *Queue[T]) Pop(now time.Duration) *Entry[T] {
	e := q.next(now)
	if e != nil {
		q.protectedWentLast = e.Protected
		q.Remove(e)
	}
	return e
}

func (q *Queue[T]) next(now time.Duration) *Entry[T] {
	oldest, protected := q.sheddable.Front(), q.protected.Front()
	switch {
	case oldest == nil:
		return protected
	case !q.overloaded && !q.stale(oldest, now) && !q.stale(protected, now):
		if protected != nil && protected.before(oldest) {
			return protected
		}
		return oldest
	case protected != nil && !q.protectedWentLast:
		return protected // the two kinds take turns, so that neither starves the other
	case q.overloaded || q.stale(oldest, now):
		return q.sheddable.Back()
	default:
		return oldest
	}
}

func (e *Entry[T]) before(other *Entry[T]) bool { return e.since <= other.since }

// stale reports whether e is an entry that has waited for longer than the mean run time.
func (q *Queue[T]) stale(e *Entry[T], now time.Duration) bool {
	mean := time.Duration(q.meanRun.Load())
	return e != nil && mean > 0 && now-e.since > mean
}

func (q *Queue[T]) listOf(e *Entry[T]) *list.List[Entry[T]] {
	if e.Protected {
		return &q.protected
	}
	return &q.sheddable
}
