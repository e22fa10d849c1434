package executor

import (
	"time"

	"github.com/executor/executor/internal/heap"
)

// wallCheck is the longest that a calendar's run waits without a look at the wall clock.
const wallCheck = time.Minute

// dueBatch is how many due tasks leave the heap at once.
const dueBatch = 64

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
// When many one-shots are due, a worker moves a few at a time, in order, from the
// heap to Pool.fifo. The heap then stays in one processor's cache for a while,
// and the workers take those tasks on their fast path.
//
// Its fields are guarded by both locks.
type delayQueue struct {
	pool   *Pool            // immutable
	wall   func() time.Time // immutable: the wall clock
	heap   heap.Heap[task]
	due    *fifoSource   // the tasks that have been moved out of heap
	armed  int           // the runs of series in heap
	now    time.Duration // a past reading of the pool's clock; what was due then needs no new one
	leader *waiter
	wakeAt time.Duration // when the leader will wake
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

func (q *delayQueue) push(e entry) {
	if e.Ref.seriesOf() != nil {
		q.armed++
	}
	q.heap.Push(e.Ref, int64(q.key(e.Ref)))
}

// unheap takes t out of the heap.
func (q *delayQueue) unheap(t *task) entry {
	if q.armed > 0 && t.seriesOf() != nil {
		q.armed--
	}
	q.heap.Remove(int(t.index))
	return entry{Ref: t}
}

// moved puts t in its place after its due time has changed.
func (q *delayQueue) moved(t *task) {
	if t.slot == nil {
		q.heap.Rekey(int(t.index), int64(q.key(t)))
		return
	}
	q.due.remove(t)
	t.slot = nil
	q.push(entry{Ref: t})
}

func (q *delayQueue) head() (*task, time.Duration) {
	t, key := q.heap.Min()
	return t, time.Duration(key)
}

func (q *delayQueue) pop() (entry, bool) {
	if e, ok := q.due.pop(); ok {
		return e, true
	}
	for q.heap.Len() > 0 {
		t, key := q.head()
		if key > q.now {
			if q.now = q.pool.now(); key > q.now {
				break
			}
		}
		if q.key(t) <= q.now {
			e := q.unheap(t)
			q.moveDue()
			return e, true
		}
		q.moved(t)
	}
	return entry{}, false
}

// moveDue moves one-shots that are due to Pool.fifo. It leaves them alone while
// a series is running, since its next run might be due before them.
func (q *delayQueue) moveDue() {
	if q.armed != q.pool.series {
		return
	}
	var batch [dueBatch]*task
	n := 0
	for ; n < dueBatch && q.heap.Len() > 0; n++ {
		t, key := q.head()
		if key > q.now || q.armed > 0 && t.seriesOf() != nil {
			break
		}
		batch[n] = t
		q.heap.RemoveMin()
	}
	for _, t := range batch[:n] { // apart, so that the cache misses overlap
		q.due.push(entry{Ref: t})
	}
	q.pool.fifo.Refresh()
}

func (q *delayQueue) hasten() {
	for _, t := range q.heap.Values() {
		if t.seriesOf() != nil {
			q.key(t)
			q.heap.Rekey(int(t.index), int64(t.since))
		}
	}
	for q.heap.Len() > 0 {
		t, _ := q.head()
		q.due.push(q.unheap(t))
	}
}

func (q *delayQueue) remove(t *task) {
	if t.slot != nil {
		q.due.remove(t)
	} else {
		q.unheap(t)
	}
}

// evict is never asked: a ScheduledPool refuses DiscardOldest.
func (q *delayQueue) evict(*task) (entry, bool) { return entry{}, false }

func (q *delayQueue) delay(t *task) time.Duration {
	key := q.key(t)
	if t.slot == nil {
		q.heap.Rekey(int(t.index), int64(key))
	}
	return max(0, key-q.pool.now())
}

// demand is for a leader. Once that leaves with a task, there is demand for the next.
func (q *delayQueue) demand(queued int) int { return min(queued, 1) }

func (q *delayQueue) summon(top *waiter) *waiter {
	if q.leader == nil || q.heap.Len() < q.pool.queued() {
		return top
	}
	if _, key := q.head(); key < q.wakeAt {
		return q.leader
	}
	return nil
}

func (q *delayQueue) parking(w *waiter) time.Duration {
	if q.leader != nil || q.heap.Len() == 0 {
		return forever
	}
	q.leader = w
	_, q.wakeAt = q.head()
	return q.wakeAt - q.pool.now()
}

func (q *delayQueue) unparked(w *waiter) {
	if q.leader == w {
		q.leader = nil
	}
}
