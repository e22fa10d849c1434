package executor

import (
	"math"
	"time"

	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/park"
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
)

// delayQueue is the source of a ScheduledPool: a heap by due time, then by submission.
//
// Leader and followers. The first worker to park while the heap holds a task
// becomes the leader, and sleeps until the head is due. The others follow: they
// sleep with no timer. The rule of worker.go, that somebody is searching whenever
// a parked worker is needed, has two cases here. If there is no leader, as when
// it has left with a task or retired, a follower is woken to take its place. If a
// new head is due before the leader would wake, the leader is woken. A head that
// is cancelled wakes nobody: the leader finds out when its time comes.
//
// Most far timers are timeouts that get cancelled, so the heap defers ordering them.
//
// Its fields are guarded by takeMu.
type delayQueue struct {
	pool   *Pool            // immutable
	wall   func() time.Time // immutable: the wall clock
	heap   heap.Heap[task]
	now    time.Duration // a past reading of the pool's clock; what was due then needs no new one
	allDue bool          // the pool is being stopped
	leader *worker
	wakeAt time.Duration // when the leader will wake
}

func newDelayQueue(p *Pool) *delayQueue {
	q := &delayQueue{pool: p, wall: func() time.Time { return time.Now().Round(0) }}
	q.heap.Moved = func(t *task, i int) { t.index = int32(i) }
	return q
}

func (q *delayQueue) len() int {
	deferred, _ := q.heap.Deferred()
	return q.heap.Len() + deferred
}

func (q *delayQueue) tasks() []*task { return q.heap.Values() }

// refreshDue brings the due time of a calendar's run into line with the wall
// clock. For any task, it returns when to look at it next.
func (q *delayQueue) refreshDue(t *task) time.Duration {
	s := seriesOf(t)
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

func (q *delayQueue) push(t *task, _ bool) {
	key := q.refreshDue(t)
	if key > q.now+farAhead && key-orderAhead < q.orderAt() {
		q.now = q.pool.now() // a near task that passed for far would have all the deferred ones ordered at once
	}
	if key > q.now+farAhead && q.orderAt() > q.now {
		q.heap.Defer(t, int64(key))
	} else {
		q.heap.Push(t, int64(key))
	}
}

func (q *delayQueue) remove(t *task) { q.heap.Remove(int(t.index)) }
func (q *delayQueue) expired(*task)  {}

func (q *delayQueue) replace(old, t *task) {
	q.remove(old)
	q.push(t, true)
}

// reposition puts t in its place after its due time may have changed, and returns when to look at it next.
func (q *delayQueue) reposition(t *task) time.Duration {
	key := q.refreshDue(t)
	if q.heap.Holds(int(t.index), t) {
		q.heap.Rekey(int(t.index), int64(key))
	}
	return key
}

func (q *delayQueue) pop() (*task, *notRunError) {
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
		if !q.allDue && time.Duration(key) > now {
			break
		}
		if q.allDue || q.refreshDue(t) <= q.now {
			q.remove(t)
			q.heap.ExpectTaking(int64(now))
			return t, nil
		}
		q.reposition(t)
	}
	return nil, nil
}

// evict is never asked: a ScheduledPool refuses DiscardOldest.
func (q *delayQueue) evict(*task) *task { return nil }

func (q *delayQueue) displace() (*task, *notRunError) { return nil, nil }

func (q *delayQueue) makeAllDue() {
	for _, t := range q.heap.Values() {
		if seriesOf(t) != nil {
			q.refreshDue(t)
			q.heap.Rekey(int(t.index), int64(t.since))
		}
	}
	q.heap.Order(math.MaxInt)
	q.allDue = true
}

func (q *delayQueue) delay(t *task) time.Duration {
	if t == nil {
		return 0
	}
	if seriesOf(t) == nil {
		return max(0, t.since-q.pool.now())
	}
	return max(0, q.reposition(t)-q.pool.now())
}

func (q *delayQueue) workerToWake(top *worker) *worker {
	switch {
	case q.leader == nil:
		return top
	case q.nextEvent() < q.wakeAt:
		return q.leader
	}
	return nil
}

func (q *delayQueue) parking(w *worker) time.Duration {
	if q.leader != nil || q.len() == 0 {
		return park.Forever
	}
	q.leader, q.wakeAt = w, q.nextEvent()
	return q.wakeAt - q.pool.now()
}

func (q *delayQueue) unparked(w *worker) {
	if q.leader == w {
		q.leader = nil
	}
}
