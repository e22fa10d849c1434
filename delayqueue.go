package executor

import (
	"math"
	"time"

	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/heap"
)

const (
	// wallCheck is the longest that a calendar's run waits without a look at the wall clock.
	wallCheck = time.Minute

	// A task that is due more than farAhead from now is deferred. The leader
	// starts to order the deferred tasks orderAhead before the first may be due,
	// orderBatch for each hold of the locks.
	farAhead   = 10 * time.Second
	orderAhead = 5 * time.Second
	orderBatch = 1024

	// Due tasks leave the heap dueBatch at a time. Once 1/bulkAfter of it has left
	// without a break, the rest may be sorted in one go, unless there are more
	// than maxBulk, which would hold the locks too long.
	dueBatch  = 64
	bulkAfter = 64
	maxBulk   = 1 << 19
)

// delayQueue is the source of a ScheduledPool: a heap by due time, then by submission.
//
// Leader and followers. The first worker to park while the heap holds a task
// becomes the leader, and sleeps until the head is due. The others follow: they
// sleep with no timer. The rule of queue.go, that somebody is searching whenever
// a parked worker is needed, has two cases here. If there is no leader, as when
// it has left with a task or retired, a follower is woken to take its place. If a
// new head is due before the leader would wake, the leader is woken. A head that
// is cancelled wakes nobody: the leader finds out when its time comes.
//
// Most far timers are timeouts that get cancelled, so the heap defers ordering
// them. And when many one-shots are due, a worker moves them in order to
// Pool.fifo, where the workers take them on their fast path.
//
// Its fields are guarded by both locks.
type delayQueue struct {
	pool    *Pool            // immutable
	wall    func() time.Time // immutable: the wall clock
	due     *fifoSource      // immutable: the tasks that have been moved out of heap
	heap    heap.Heap[task]
	armed   int           // the runs of series in heap
	streak  int           // tasks moved out of heap since the last that was not due
	now     time.Duration // a past reading of the pool's clock; what was due then needs no new one
	touched int           // only keeps the compiler from dropping the reads of showDue
	leader  *waiter
	wakeAt  time.Duration // when the leader will wake
}

func newDelayQueue(p *Pool) *delayQueue {
	q := &delayQueue{pool: p, due: newFIFOSource(p), wall: func() time.Time { return time.Now().Round(0) }}
	q.heap.Moved = func(t *task, i int) { t.index = int32(i) }
	return q
}

// addTime adds a duration to a time of the pool's clock, and saturates.
func addTime(t, d time.Duration) time.Duration {
	if d > 0 && t > forever-d {
		return forever
	}
	return t + d
}

// key returns when to look at t next. For a calendar's run it first brings the
// due time into line with the wall clock.
func (q *delayQueue) key(t *task) time.Duration {
	s := t.seriesOf()
	if s == nil || s.calendar == nil {
		return t.since
	}
	left := s.wallDue().Sub(q.wall())
	q.now = q.pool.now()
	t.since = addTime(q.now, left)
	return min(t.since, q.now+wallCheck)
}

// orderAt returns when to start ordering the deferred tasks.
func (q *delayQueue) orderAt() time.Duration {
	_, floor := q.heap.Deferred()
	return max(time.Duration(floor), 0) - orderAhead
}

// nextEvent returns when the heap next needs a worker.
func (q *delayQueue) nextEvent() time.Duration {
	if q.heap.Len() == 0 {
		return q.orderAt()
	}
	_, key := q.heap.Min()
	return min(time.Duration(key), q.orderAt())
}

func (q *delayQueue) push(e entry) {
	t := e.Ref
	if t.seriesOf() != nil {
		q.armed++
	}
	key := q.key(t)
	if key > q.now+farAhead && key-orderAhead < q.orderAt() {
		q.now = q.pool.now() // a near task that passed for far would have all the deferred ones ordered at once
	}
	if key > q.now+farAhead && q.orderAt() > q.now {
		q.heap.Defer(t, int64(key))
	} else {
		q.heap.Push(t, int64(key))
	}
}

func (q *delayQueue) inHeap(t *task) bool { return q.heap.Holds(int(t.index), t) }

func (q *delayQueue) remove(t *task) {
	if !q.inHeap(t) {
		if t.slot == nil { // the tasks are told their slots only when one needs it: each would be a cache miss
			for slot := range q.pool.fifo.From(fifo.Mark[task]{}) {
				slot.Ref.slot = slot
			}
		}
		q.due.remove(t)
		t.slot = nil
		return
	}
	if t.seriesOf() != nil {
		q.armed--
	}
	q.heap.Remove(int(t.index))
}

// moved puts t in its place after its due time may have changed, and returns its key.
func (q *delayQueue) moved(t *task) time.Duration {
	key := q.key(t)
	if q.inHeap(t) {
		q.heap.Rekey(int(t.index), int64(key))
	}
	return key
}

// reset is moved for a task whose due time has changed, even if it was due.
func (q *delayQueue) reset(t *task) {
	if q.inHeap(t) {
		q.moved(t)
		return
	}
	q.remove(t)
	q.push(entry{Ref: t})
}

func (q *delayQueue) pop() (entry, bool) {
	if e, ok := q.pool.fifo.Pop(); ok {
		return e, ok
	}
	if e, ok := q.due.pop(); ok || q.pool.queued() == 0 {
		q.showDue()
		return e, ok
	}
	if q.nextEvent() > q.now || q.orderAt() <= q.now {
		q.now = q.pool.now()
	}
	now := q.now
	if at := q.orderAt(); at+orderAhead <= now {
		q.heap.Order(math.MaxInt) // no worker was free to do it in time
	} else if at <= now {
		q.heap.Order(orderBatch)
	}
	for q.heap.Len() > 0 {
		t, key := q.heap.Min()
		if time.Duration(key) > now {
			break
		}
		if q.key(t) <= q.now {
			q.remove(t)
			q.moveDue(now)
			return entry{Ref: t}, true
		}
		q.moved(t)
	}
	return entry{}, false
}

// moveDue moves one-shots that were due by now to Pool.fifo. It leaves them
// alone while a series is running, since its next run might be due before them.
func (q *delayQueue) moveDue(now time.Duration) {
	if q.armed != q.pool.series {
		return
	}
	move := func(t *task) bool {
		if q.armed > 0 && t.seriesOf() != nil {
			return false
		}
		q.pool.fifo.Push(entry{Ref: t})
		return true
	}
	if q.streak += dueBatch; q.heap.Take(dueBatch, int64(now), move) < dueBatch {
		q.streak = 0
	} else if n := q.heap.Len(); q.streak > n/bulkAfter && n <= maxBulk {
		q.streak = 0
		q.heap.TakeBulk(int64(now), move)
	}
	q.showDue()
}

// showDue lets the workers' fast path see the next few due tasks. They have lain
// untouched since they were scheduled, so it first reads them all into the cache:
// together the misses overlap, where one at a time each would hold up mu.
func (q *delayQueue) showDue() {
	n := 0
	for slot := range q.pool.fifo.From(fifo.Mark[task]{}) {
		if t := slot.Ref; t.watch == nil && t.pool != nil && t.err == nil && t.waiters.Empty() {
			q.touched++
		}
		if n++; n == dueBatch {
			break
		}
	}
	q.pool.fifo.RefreshUpTo(dueBatch)
}

// evict is never asked: a ScheduledPool refuses DiscardOldest.
func (q *delayQueue) evict(*task) (entry, bool) { return entry{}, false }

func (q *delayQueue) hasten() {
	for _, t := range q.heap.Values() {
		if t.seriesOf() != nil {
			q.key(t)
			q.heap.Rekey(int(t.index), int64(t.since))
		}
	}
	q.heap.Order(math.MaxInt)
	q.heap.TakeBulk(math.MaxInt64, func(t *task) bool {
		q.due.push(entry{Ref: t})
		return true
	})
	q.armed = 0
}

func (q *delayQueue) delay(t *task) time.Duration { return max(0, q.moved(t)-q.pool.now()) }

// demand is for a leader. Once that leaves with a task, there is demand for the next.
func (q *delayQueue) demand(queued int) int { return min(queued, 1) }

func (q *delayQueue) summon(top *waiter) *waiter {
	switch deferred, _ := q.heap.Deferred(); {
	case q.leader == nil, q.heap.Len()+deferred < q.pool.queued():
		return top
	case q.nextEvent() < q.wakeAt:
		return q.leader
	}
	return nil
}

func (q *delayQueue) parking(w *waiter) time.Duration {
	if q.leader != nil || q.pool.queued() == 0 {
		return forever
	}
	q.leader, q.wakeAt = w, q.nextEvent()
	return q.wakeAt - q.pool.now()
}

func (q *delayQueue) unparked(w *waiter) {
	if q.leader == w {
		q.leader = nil
	}
}
