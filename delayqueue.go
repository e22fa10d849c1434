package executor

import (
	"time"

	"github.com/executor/executor/internal/heap"
)

// wallCheck is the longest that a calendar's run waits without a look at the wall clock.
const wallCheck = time.Minute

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
// Its fields are guarded by both locks.
type delayQueue struct {
	pool   *Pool            // immutable
	wall   func() time.Time // immutable: the wall clock
	heap   heap.Heap[task]
	now    time.Duration // a past reading of the pool's clock; what was due then needs no new one
	leader *waiter
	wakeAt time.Duration // when the leader will wake
}

func newDelayQueue(p *Pool) *delayQueue {
	q := &delayQueue{pool: p, wall: func() time.Time { return time.Now().Round(0) }}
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

func (q *delayQueue) push(e entry) { q.heap.Push(e.Ref, int64(q.key(e.Ref))) }

// moved puts t in its place after its due time has changed.
func (q *delayQueue) moved(t *task) time.Duration {
	key := q.key(t)
	q.heap.Rekey(int(t.index), int64(key))
	return key
}

func (q *delayQueue) head() (*task, time.Duration) {
	t, key := q.heap.Min()
	return t, time.Duration(key)
}

func (q *delayQueue) pop() (entry, bool) {
	for q.heap.Len() > 0 {
		t, key := q.head()
		if key > q.now {
			if q.now = q.pool.now(); key > q.now {
				break
			}
		}
		if q.key(t) <= q.now {
			return q.drain()
		}
		q.moved(t)
	}
	return entry{}, false
}

func (q *delayQueue) drain() (entry, bool) {
	if q.heap.Len() == 0 {
		return entry{}, false
	}
	t, _ := q.head()
	q.heap.Remove(int(t.index))
	return entry{Ref: t}, true
}

func (q *delayQueue) remove(t *task) {
	q.heap.Remove(int(t.index))
	if p := q.pool; q.heap.Len() == 0 && p.coreTimeout && q.leader != nil && q.leader.waiting() {
		p.wakeWorker(q.leader) // it may have outstayed its keep-alive for this task
	}
}

// evict is never asked: a ScheduledPool refuses DiscardOldest.
func (q *delayQueue) evict(*task) (entry, bool) { return entry{}, false }

func (q *delayQueue) delay(t *task) time.Duration { return max(0, q.moved(t)-q.pool.now()) }

// demand is for a leader. Once that leaves with a task, there is demand for the next.
func (q *delayQueue) demand(queued int) int { return min(queued, 1) }

func (q *delayQueue) summon(top *waiter) *waiter {
	if q.leader == nil {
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
