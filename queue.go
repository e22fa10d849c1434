package executor

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/probe"
	"github.com/executor/executor/internal/spare"
	"github.com/executor/executor/internal/taskctx"
)

// Unbounded is the capacity of a queue, or the length of a line, that has no limit.
const Unbounded = math.MaxInt

const (
	defaultCapacity = 1024

	// maxInbox is how many tasks may wait for the next holder of both locks to move them to the source.
	maxInbox = 1024
)

// Queue says in what order tasks wait for a worker, and how many may. Pass it
// to [WithQueue]; it serves one pool. The capacity, from 0 to [Unbounded], is
// exact: a task finds no room when those not yet started number the capacity
// plus the free workers. Memory follows the queue's length, not its capacity.
type Queue struct {
	kind     queueKind // immutable
	capacity int       // immutable; a pool's capacity starts from it
	order    Order     // immutable
	inUse    atomic.Bool
}

type queueKind int

const (
	fifoQueue queueKind = iota
	lifoQueue
	priorityQueue
	customQueue
	sheddingQueue
)

// NewFIFOQueue returns a queue that runs the oldest task first. It is the fastest.
func NewFIFOQueue(capacity int) *Queue { return &Queue{kind: fifoQueue, capacity: capacity} }

// NewLIFOQueue returns a queue that runs the newest task first.
func NewLIFOQueue(capacity int) *Queue { return &Queue{kind: lifoQueue, capacity: capacity} }

// NewPriorityQueue returns a queue that runs the highest [Priority] first, and the oldest among equals.
func NewPriorityQueue(capacity int) *Queue { return &Queue{kind: priorityQueue, capacity: capacity} }

// NewHandoffQueue returns a FIFO queue of capacity 0: it accepts only what a free worker takes.
func NewHandoffQueue() *Queue { return NewFIFOQueue(0) }

// NewCustomQueue returns a queue that runs tasks in the given order. The queue
// does the blocking, waking, counting and cancelling.
func NewCustomQueue(capacity int, order Order) *Queue {
	return &Queue{kind: customQueue, capacity: capacity, order: order}
}

// entry is a task as the FIFO holds it: a record, or a bare function with no
// more than a context and a priority. A bare function gets a record when it needs one.
type entry = fifo.Item[task]

// workQueue holds the tasks that may start, and knows how many more fit.
//
// They lie in a FIFO whose two ends have a lock each, or else in a source, which
// takeMu guards. A source may use the FIFO as its inbox, so that submitters
// still have their fast path. Unless they say otherwise, the methods need both locks.
//
// Room is what the capacity and the free workers leave over. Taking a task does
// not change it, and ending one only adds to it, so a figure computed under both
// locks stays safe for submitters to spend under putMu alone: those are the
// permits. While a submitter waits for room, fastTake is off, so each worker
// takes both locks and hands on the room that it has made.
type workQueue struct {
	// Guarded by takeMu.
	fastTake bool // a worker may take its next task without reconciling
	fastBare bool // likewise, and a bare function needs no more than counting

	fifo fifo.Queue[task] // its front is guarded by takeMu, its back by putMu

	// Guarded by putMu.
	putMu        sync.Mutex
	permits      int               // tasks that are sure to find room
	accepted     uint64            // submits that returned nil
	unwatched    int               // at most this many tasks in fifo have a context that may need watching
	maxUnwatched int               // how high the fast path may take unwatched; see cancel.go
	unwatchedAt  fifo.Mark[task]   // no such task lies before it
	records      spare.Stock[task] // draws on the pool's spare records

	pool   *Pool        // immutable
	source source       // immutable; nil if the order is that of fifo
	traits sourceTraits // immutable

	_ cacheGap

	// Guarded by takeMu.
	uncounted int             // queued tasks that take no room, because they were held before
	victimAt  fifo.Mark[task] // no counted task lies before it
	room      waitingRoom
}

func (q *workQueue) init(p *Pool) {
	q.pool = p
	q.fifo.Init(func(slot *entry) { slot.Ref.slot = slot })
	q.source, q.traits = p.newSource()
	q.room.occupancy = q.lenLocked
	q.records.Share(&p.spares.records)
}

// offerFast is step 2 of admission, under putMu alone. It reports false, having
// changed nothing, if there is more to decide. mayEnd is whether the task's context may end.
func (q *workQueue) offerFast(p *Pool, e *entry, mayEnd bool) bool {
	if !p.runningAtCore() {
		return false
	}
	if q.putMu.Lock(); !q.hasPermit(p, mayEnd) {
		q.putMu.Unlock()
		return false
	}
	q.spendPermitAndUnlock(p, e, mayEnd)
	return true
}

// offerFuncFast is offerFast for a bare function, with no calls on its commonest path.
func (q *workQueue) offerFuncFast(p *Pool, fn func()) bool {
	if !p.runningAtCore() {
		return false
	}
	if !q.putMu.TryLock() { // unlike Lock, it has no slow path for when others sleep on the lock
		q.putMu.Lock()
	}
	switch {
	case !q.hasPermit(p, false):
		q.putMu.Unlock()
		return false
	case p.idle.needsWaking() || !q.fifo.PushFunc(fn):
		q.spendPermitAndUnlock(p, &entry{Func: fn}, false)
	default:
		q.permits--
		q.accepted++
		q.putMu.Unlock()
	}
	return true
}

// hasPermit reports whether a task may be queued under putMu alone, which it needs.
//
// It reads ctl again: the pool may have shut down, or its last worker retired, since the
// submitter last looked. Neither can happen while putMu is held, so no task has to be taken back.
func (q *workQueue) hasPermit(p *Pool, mayEnd bool) bool {
	return q.permits > 0 && p.runningAtCore() && (!mayEnd || q.unwatched < q.maxUnwatched)
}

// spendPermitAndUnlock accepts and queues a task for which hasPermit has reported true, and releases putMu.
func (q *workQueue) spendPermitAndUnlock(p *Pool, e *entry, mayEnd bool) {
	if mayEnd {
		if q.unwatched++; q.unwatched == 1 {
			q.unwatchedAt = q.fifo.Back()
		}
	}
	q.permits--
	q.accepted++
	switch slot := q.fifo.Extend(); {
	case e.Func != nil:
		slot.Func = e.Func
	case e.Ref != nil:
		slot.Ref, e.Ref.slot = e.Ref, slot
	default:
		*slot = *e
	}
	if !p.idle.needsWaking() {
		q.putMu.Unlock()
		return
	}
	w := p.idle.stack.Back()
	p.idle.take(w)
	q.putMu.Unlock()
	w.waiter.Signal()
}

// runningAtCore reads ctl, and reports whether the pool is running with its core workers, and at least one.
func (p *Pool) runningAtCore() bool {
	return p.ctl.Load().RunningWith(int(p.hints.coreWorkers.Load()))
}

// lockBack takes putMu for the holder of takeMu, and brings the front up to date.
func (q *workQueue) lockBack() {
	q.putMu.Lock()
	if q.fifo.Refresh(); q.traits.inbox {
		q.emptyInboxLocked()
		q.unwatched = 0
	}
}

// emptyInboxLocked moves the tasks that the front can see to the source. It needs takeMu alone.
func (q *workQueue) emptyInboxLocked() {
	for e := (entry{}); q.fifo.Pop(&e); {
		t := q.pool.recordLocked(e)
		t.slot = nil
		q.source.push(t, true)
		q.pool.watcher.deferLocked(t)
	}
}

// takeUnwatchedLocked calls visit for the records that took the fast path and may need watching.
func (q *workQueue) takeUnwatchedLocked(visit func(*task)) {
	q.unwatched = 0
	for _, slot := range q.fifo.From(q.unwatchedAt) {
		if probe.Step(); slot.Call != nil && taskctx.MayEnd(slot.Context) {
			*slot = entry{Ref: q.pool.recordLocked(*slot)}
			slot.Ref.slot = slot
		}
		if slot.Ref != nil {
			visit(slot.Ref)
		}
	}
}

// renewFastPathsLocked sets what submitters and workers go by while they hold one lock.
// A source without an inbox has no fast paths.
func (q *workQueue) renewFastPathsLocked(queued int) {
	p := q.pool
	workers, paused := p.ctl.Load().Workers(), p.life.paused
	fast := !paused && workers <= p.max &&
		(p.blocked.len == 0 || q.room.empty() && p.held.totalRoom.empty())
	q.fastTake, q.fastBare = fast, fast && q.source == nil && p.workers.observer == nil

	switch {
	case paused: // while paused, the fast path would wake workers in vain
		q.permits = 0
	case p.growFirst && workers < p.max:
		q.permits = p.workers.freeLocked() - queued
	case q.traits.inbox:
		q.permits = min(q.roomBesideLocked(queued), maxInbox)
	default:
		q.permits = q.roomBesideLocked(queued)
	}
	q.unwatched = min(q.unwatched, queued)
}

func (q *workQueue) lenLocked() int {
	if q.source != nil {
		return q.source.len()
	}
	return q.fifo.Len()
}

// backlogLocked returns the number of queued tasks that take room, less the free workers that are left for them.
func (q *workQueue) backlogLocked() int { return q.backlogOfLocked(q.lenLocked()) }

func (q *workQueue) backlogOfLocked(queued int) int {
	counted := queued - q.uncounted
	if q.traits.delays {
		return counted // a free worker makes no room for a task that is not due
	}
	return counted - max(0, q.pool.workers.freeLocked()-q.uncounted)
}

// roomLocked returns how many more tasks the queue takes.
func (q *workQueue) roomLocked() int { return q.roomBesideLocked(q.lenLocked()) }

func (q *workQueue) roomBesideLocked(queued int) int {
	p := q.pool
	room := Unbounded
	if backlog := q.backlogOfLocked(queued); backlog >= 0 || p.capacity-backlog > 0 { // else it overflows
		room = p.capacity - backlog
	}
	if p.maxQueued != Unbounded {
		room = min(room, p.held.roomInQueueLocked())
	}
	return room
}

// mayAdmitLocked reports false if an offer of the oldest blocked submitter's task is sure to change nothing.
func (q *workQueue) mayAdmitLocked() bool {
	p, w := q.pool, &q.room
	return !w.empty() && (q.roomLocked() > 0 || w.patience < 0 || p.ctl.Load().Workers() < p.max ||
		w.submitters.Front().request.Ref.hasGates())
}

// growthMakesRoomLocked reports whether a new worker would make room for a task that has none.
func (q *workQueue) growthMakesRoomLocked() bool {
	p := q.pool
	return !q.traits.delays && (!p.life.paused || !p.held.totalFullLocked())
}

// delayLocked returns how long to wait before asking again whether t is due: 0 if it is.
func (q *workQueue) delayLocked(t *task) time.Duration {
	if !q.traits.delays {
		return 0
	}
	return q.source.delay(t)
}

// pushLocked adds an accepted task. Only a counted task takes room.
func (q *workQueue) pushLocked(j job, counted bool) {
	t := j.Ref
	if !counted {
		t.linksLocked().uncounted = true
		q.uncounted++
	}
	if q.source != nil {
		q.source.push(t, counted)
	} else if slot := q.fifo.Extend(); t != nil {
		slot.Ref, t.slot = t, slot
	} else {
		slot.Func = j.Func
	}
	t.movedLocked()
}

// popLocked moves the next task, if one is due, to e. If there is a reason, the task is to be dropped
// and not run. With fast it needs fastTake in place of putMu, and may miss a task.
func (q *workQueue) popLocked(e *entry, fast bool) (reason *notRunError, ok bool) {
	if q.source == nil {
		if !fast {
			q.fifo.Refresh()
		}
		ok = q.fifo.Pop(e)
	} else {
		if fast && !q.pool.owed.holdsPut { // the latest task may be the next to run
			q.putMu.Lock()
			q.fifo.Refresh()
			q.putMu.Unlock()
			q.emptyInboxLocked()
		}
		e.Ref, reason = q.source.pop()
		ok = e.Ref != nil
	}
	if ok {
		q.leftLocked(e.Ref)
		if !fast { // or else nobody waits for room
			q.room.countStart()
		}
	}
	return reason, ok
}

// leftLocked forgets a task that has left the FIFO or the source. t is nil for a bare function.
func (q *workQueue) leftLocked(t *task) {
	if t == nil {
		return
	}
	if t.slot = nil; t.isUncounted() {
		t.links.uncounted = false
		q.uncounted--
	}
}

// removeLocked takes out a task that is queued.
func (q *workQueue) removeLocked(t *task) {
	if q.source != nil {
		q.source.remove(t)
	} else {
		q.fifo.Remove(t.slot)
	}
	q.leftLocked(t)
}

// removalMattersLocked reports whether removeLocked needs putMu, and with it a
// reconciling. That it does not is the rule for a timer among others. It needs takeMu alone.
func (q *workQueue) removalMattersLocked() bool {
	return !q.traits.delays || q.source.len() == 1 || q.pool.blocked.len > 0
}

// replaceLocked puts t in the place of old, which is queued.
func (q *workQueue) replaceLocked(old, t *task) {
	if old.isUncounted() {
		t.linksLocked().uncounted = true
		q.uncounted++
	}
	if q.source != nil {
		q.source.replace(old, t)
	} else {
		t.slot, old.slot.Ref = old.slot, t
	}
	q.leftLocked(old)
	t.movedLocked()
}

// evictLocked removes the task that DiscardOldest drops for newcomer. It returns nil if that is newcomer itself.
func (q *workQueue) evictLocked(newcomer *task) (victim *task) {
	if q.backlogLocked() <= 0 {
		return nil // what the free workers are about to take is not waiting, however slowly they wake
	}
	if q.source != nil {
		return q.source.evict(newcomer)
	}
	for at, slot := range q.fifo.From(q.victimAt) {
		if probe.Step(); !slot.Ref.isUncounted() {
			victim, q.victimAt = q.pool.recordLocked(*slot), at
			q.fifo.Remove(slot)
			break
		}
	}
	q.leftLocked(victim)
	return victim
}

// drainLocked removes every task, in the order in which they would have run.
func (q *workQueue) drainLocked(take func(*task)) {
	if q.source != nil {
		q.source.makeAllDue()
	}
	for {
		var e entry
		if _, ok := q.popLocked(&e, false); !ok {
			return
		}
		take(q.pool.recordLocked(e))
	}
}
