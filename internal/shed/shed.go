// Package shed is the order of a queue that keeps its throughput under overload.
//
// An overloaded FIFO starts each task just before its caller gives up. This queue is a FIFO until
// its oldest task has waited for one mean run time, and then serves the newest first. That loses
// nothing, so a burst passes whole. Once a task has expired in the queue, or the queue has
// overflowed, the overload is taken to last: until it has none left, the queue also sheds the tasks
// that have waited for longer than the mean run time. (A fixed limit on the wait, as in CoDel, suits
// only tasks of one length.)
//
// The package reads no clock and does no locking.
package shed

import (
	"time"

	"github.com/executor/executor/internal/order"
)

// runsInMean is roughly how many of the latest run times make up the mean.
const runsInMean = 32

// Policy chooses among the values of an [order.Queue], all of priority 0. The counted values may be
// shed. The others are protected: they are served in order, and never starve.
//
// The caller adds and removes the values, those that Policy chooses too.
type Policy[T any] struct {
	queue *order.Queue[T]
	since func(*T) time.Duration

	meanRun           time.Duration // 0 until a task has ended
	overloaded        bool
	protectedWentLast bool
}

// New returns the policy for a queue. since tells when a value began to wait.
func New[T any](queue *order.Queue[T], since func(*T) time.Duration) *Policy[T] {
	return &Policy[T]{queue: queue, since: since}
}

// Ran records the run time of a task.
func (p *Policy[T]) Ran(d time.Duration) {
	if p.meanRun > 0 {
		d = p.meanRun + (d-p.meanRun)/runsInMean
	}
	p.meanRun = d
}

// Arriving must be called before a value is added.
func (p *Policy[T]) Arriving() {
	if p.queue.Counted() == 0 {
		p.overloaded = false
	}
}

// Expired is told that the caller of a value that may be shed has given up. If it did so without
// waiting long, that says nothing about the load.
func (p *Policy[T]) Expired(v *T, now time.Duration) {
	p.overloaded = p.overloaded || p.stale(v, now)
}

// Overflowed is told that the queue is full. It returns the value to shed, or nil if all are protected.
func (p *Policy[T]) Overflowed() *T {
	p.overloaded = true
	return p.queue.Victim()
}

// Next returns the value that is to leave next, or nil, and whether it is to be shed and not run.
func (p *Policy[T]) Next(now time.Duration) (v *T, shed bool) {
	oldest, protected := p.queue.Victim(), p.queue.OldestUncounted()
	backlog := p.stale(oldest, now)
	switch {
	case oldest == nil:
		v = protected
	case p.overloaded && backlog:
		return oldest, true
	case !p.overloaded && !backlog && !p.stale(protected, now):
		v = p.queue.First()
	case protected != nil && !p.protectedWentLast:
		v = protected // the two kinds take turns, so that neither starves the other
	case p.overloaded || backlog:
		v = p.queue.NewestCounted()
	default:
		v = oldest
	}
	p.protectedWentLast = v == protected
	return v, false
}

// stale reports whether v is a value that has waited for longer than the mean run time.
func (p *Policy[T]) stale(v *T, now time.Duration) bool {
	return v != nil && p.meanRun > 0 && now-p.since(v) > p.meanRun
}
