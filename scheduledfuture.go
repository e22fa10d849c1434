package executor

import (
	"context"
	"time"
)

// ScheduledFuture is the future of a delayed task or of a series.
type ScheduledFuture[T any] struct{ f Future[T] }

func (f *ScheduledFuture[T]) typed() *Future[T] {
	if f == nil {
		return nil
	}
	return &f.f
}

func (f *ScheduledFuture[T]) untyped() *future { return f.typed().untyped() }

// Get is [Future.Get]. For a series it waits for the end, and returns the
// cancellation's or shutdown's reason, the failure, or nil at a calendar's end.
func (f *ScheduledFuture[T]) Get(ctx context.Context) (T, error) { return f.typed().Get(ctx) }

// Done is [Future.Done].
func (f *ScheduledFuture[T]) Done() <-chan struct{} { return f.typed().Done() }

// Cancel is [Future.Cancel], in O(log n). It ends a series: no further run starts, whatever it reports.
func (f *ScheduledFuture[T]) Cancel() bool { return f.typed().Cancel() }

// State is [Future.State]. A series is queued between its runs, and ends as [TaskDone] if it has ever run.
func (f *ScheduledFuture[T]) State() TaskState { return f.typed().State() }

// Delay returns the time until the waiting run is due: zero if it is overdue, or if none is waiting.
func (f *ScheduledFuture[T]) Delay() (d time.Duration) {
	f.untyped().whileWaiting(func(t *task) {
		t.pool.queue.delayLocked(t) // its due time may follow the wall clock
		d = max(0, t.since-t.pool.now())
	})
	return d
}

// Reset makes the waiting run due d from now, and a series' later runs move with it.
// It reports false, and changes nothing, if no run is waiting, or if the pool has
// shut down and would not wait for a delayed task.
func (f *ScheduledFuture[T]) Reset(d time.Duration) (moved bool) {
	f.untyped().whileWaiting(func(t *task) { moved = t.resetLocked(max(d, 0)) })
	return moved
}

// whileWaiting calls fn under both locks, if the future's task is waiting.
func (f *future) whileWaiting(fn func(*task)) {
	if t := f.lockTask(); t != nil {
		defer t.pool.unlock()
		if t.pool.lockPut(); t.stage() == stageWaiting {
			fn(t)
		}
	}
}

func (t *task) resetLocked(d time.Duration) bool {
	p, s := t.pool, seriesOf(t)
	if s == nil && d > 0 && p.refusesDelays() {
		return false
	}
	q := p.queue.source.(*delayQueue)
	t.since = addTime(p.now(), d)
	if s != nil {
		s.tick, s.wallTick, s.jitter = t.since, q.wall().Add(d), 0
	}
	q.reposition(t)
	if g, ok := t.heldAt().(*retryGate); ok {
		p.alarms.setLocked(&g.alarm, t.since)
	}
	if t.limitsWait() {
		p.alarms.setLocked(t.links.expiry, t.waitDeadline())
	}
	t.movedLocked()
	return true
}
