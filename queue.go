package executor

import (
	"math"
	"sync/atomic"

	"github.com/executor/executor/internal/ctl"
)

// Unbounded is the capacity of a queue, or the length of a line, that has no limit.
const Unbounded = math.MaxInt

const defaultCapacity = 1024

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

// Waiting for tasks.
//
// A worker that finds no task parks on the idle stack. Before that, unless
// enough are searching, it counts itself as searching, yields once and looks again.
// A worker that is woken counts as searching from that moment until it has looked.
// Whoever releases put keeps this true:
//
//	if a task may start and a worker is parked, some worker is searching.
//
// So a submitter wakes a worker only if none is on its way, and a searcher that
// takes a task wakes the next if tasks remain. No wake-up can be lost, because a
// task is added, and a worker stops searching or parks, only under put: either
// the worker sees the task, or the submitter sees the worker. The top of the
// stack is woken first, so that under a trickle the rest reach their keep-alive.
//
// Two simpler designs are slower. A wake-up for each task, as with sync.Cond,
// pays a goroutine switch for each task of a burst. One lock for both ends makes
// submitters and workers take turns at a cache line.
//
// Waiting for room.
//
// Room is what the capacity and the free workers leave over. Taking a task does
// not change it, and ending one only adds to it, so a figure computed under both
// locks stays safe for submitters to spend under put alone: that is credit. A
// submitter that finds no room joins noRoom, and turns express off, so that each
// worker comes through settle. There, whoever made room submits the oldest
// waiter's task for it and then wakes it. No newcomer can get in between, so no
// waiter starves.

// lock takes both locks.
func (p *Pool) lock() {
	p.mu.Lock()
	p.put.Lock()
}

// unlock settles the pool and releases both locks.
func (p *Pool) unlock() {
	p.settle()
	p.put.Unlock()
	p.release()
}

// unlockEased is unlock for a caller that, if eased, has done no more than make
// room. As a rule nobody waits for that, and there is nothing to settle.
func (p *Pool) unlockEased(eased bool) {
	if !eased || !p.express || p.streamOver || p.outstaying || !p.idlers.Empty() || !p.staffed() {
		p.settle()
	}
	p.put.Unlock()
	p.release()
}

// release unlocks mu, and then does what had to wait for that.
func (p *Pool) release() {
	w, later := p.wakeups, p.later
	if w == nil && later == nil {
		p.mu.Unlock()
		return
	}
	p.wakeups, p.later = nil, nil
	p.mu.Unlock()
	for w != nil {
		next := w.nextWakeup
		w.nextWakeup = nil
		w.signal()
		w = next
	}
	if later != nil {
		each(later, func(fn func()) { fn() })
	}
}

// settle draws the consequences of whatever changed under both locks, so that
// nothing else has to: it admits waiting submitters, starts and wakes workers,
// renews what the fast paths go by, and notices idleness and termination.
func (p *Pool) settle() {
	if !p.noRoom.Empty() {
		p.admitWaiting()
	}
	if p.streamOver {
		p.endStream()
	}
	p.stream.count()
	queued := p.queued()
	if queued > 0 {
		if p.ctl.Load().Workers() < p.max {
			p.addWorkers(queued)
		}
		if p.searching == 0 && !p.idle.Empty() && !p.paused {
			if w := p.src.summon(p.idle.Back()); w != nil {
				p.wakeWorker(w)
			}
		}
	}
	if p.outstaying && p.dropping == 0 && p.src.demand(queued) < p.free() {
		p.outstaying = false
		p.wakeWorkers()
	}
	c := p.ctl.Load()
	if p.direct || p.kind == scheduledPool {
		p.express = !p.paused && p.noRoom.Empty() && c.Workers() <= p.max
	}
	switch {
	case !p.direct, p.paused: // while paused, the fast path would wake workers in vain
		p.credit = 0
	case p.growFirst && c.Workers() < p.max:
		p.credit = p.free() - queued
	default:
		p.credit = p.room()
	}
	if queued == 0 && (c.State() != ctl.Running || !p.idlers.Empty()) {
		p.windDown()
	}
}

// admitWaiting gives what room there is to the submitters that wait for it.
func (p *Pool) admitWaiting() {
	for !p.noRoom.Empty() {
		w := p.noRoom.Front()
		if w.req.refusal(p) != nil {
			p.unblock(w) // it will find out for itself
			continue
		}
		switch gate := p.offer(&w.req); gate {
		case nil:
			p.unblock(w)
		case &p.noRoom:
			return
		default: // its line filled up meanwhile
			w.leave()
			w.join(gate)
		}
	}
}

// block waits at gate until r is accepted on its behalf, or there is reason to
// try again. It is called with both locks, and releases them.
func (p *Pool) block(r *request, gate *waitList) {
	var batchDone <-chan struct{}
	if r.batch != nil {
		batchDone = r.batch.watch.done
		p.nudge(&r.batch.waiters)
	}
	patience := r.patience(p)
	w := p.getWaiter()
	w.req = *r
	w.join(gate)
	p.blocked.Push(&w.also, w)
	p.numBlocked++
	p.unlock()
	if !w.sleep(r.done, batchDone, patience) {
		p.lock()
		if w.waiting() {
			p.unblock(w)
		}
		p.unlock()
		w.sleep(nil, nil, forever)
	}
	*r, w.req = w.req, request{}
	p.putWaiter(w)
}

// unblock wakes a submitter that waits for room. It needs mu.
func (p *Pool) unblock(w *waiter) {
	p.blocked.Remove(&w.also)
	p.numBlocked--
	p.wake(w)
}

// queued returns the number of tasks in the source. It needs both locks.
func (p *Pool) queued() int { return p.enqueued - p.dequeued }

// free returns the number of workers that hold no task and are not about to retire.
func (p *Pool) free() int { return max(0, min(p.ctl.Load().Workers(), p.max)-p.busy) }

// room returns how many more tasks the queue takes. It needs both locks.
func (p *Pool) room() int {
	room := p.capacity - (p.queued() - p.exempt)
	if p.kind == scheduledPool {
		return room // a free worker makes no room for a task that is not due
	}
	spare := max(0, p.free()-p.exempt)
	return min(room, Unbounded-spare) + spare
}

// enqueue adds an accepted task to the source. It needs both locks.
func (p *Pool) enqueue(e entry) {
	p.enqueued++
	p.src.push(e)
}
