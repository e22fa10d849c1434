package forkjoin

import (
	"math/rand/v2"
	"runtime"
)

// Parking and waking.
//
// Work becomes available when a call is queued, or when a task becomes the oldest
// of its deque: it is pushed on an empty one, or the task before it is stolen.
// Other forks, which are nearly all of them, owe nothing.
//
//	Whoever makes work available:     A worker that parks:
//	  publishes the work,               counts itself in numParked and sets its nap,
//	  reads numParked and the naps.      looks at the queue and at every deque.
//
// Each side writes before it reads, so one sees the other. Dismissal (drained) and
// the end of an awaited task (its latch) are published and seen in the same way.
//
// Whoever clears a nap has ended it. A waker that does sends a tip: the worker
// whose deque has the task, or nil for the queue. Each piece of work wakes only one
// worker, so that worker must not wander off to other work. It follows the tip
// first, and wakes another in its place if it cannot. Waking every sleeper would be
// simpler, but would wake them all for each steal, joins that admit nothing included.

// spins is how many times a worker looks for work, and yields, before it parks.
const spins = 32

// signalWork wakes or starts a worker for t, the oldest task of victim's deque, or for
// a queued call if both are nil. It does nothing if every worker is taken.
func (p *Pool) signalWork(victim *Worker, t *task) {
	if p.numParked.Load() > 0 {
		for _, w := range *p.workers.Load() {
			nap := w.parkedIn.Load()
			if nap != nil && (nap.joiner == nil || t != nil && w != victim && nap.mayRun(t)) && w.unpark(nap, victim) {
				return
			}
		}
	}
	if p.ctl.AddWorker(p.parallelism) {
		go func() {
			w := p.newWorker()
			w.stealFrom = victim
			w.work()
		}()
	}
}

// signalOldest summons a worker for the oldest task of w's deque, if there is one.
func (w *Worker) signalOldest() {
	if t := w.deque.Oldest().Item; t != nil {
		w.pool.signalWork(w, t)
	}
}

// unpark ends w's nap with a tip, and reports false if w is not in that nap.
func (w *Worker) unpark(nap *wait, tip *Worker) bool {
	if nap == nil || !w.parkedIn.CompareAndSwap(nap, nil) {
		return false
	}
	w.pool.numParked.Add(-1)
	w.wake <- tip
	return true
}

// findTask returns a task that wt admits, from the queue or from another worker. An
// idle worker gets a share in its call too. findTask returns nil once the wait is over.
func (w *Worker) findTask(wt *wait) *task {
	for round := 1; ; round++ {
		over := w.isOver(wt)
		if victim := w.stealFrom; victim != nil {
			w.stealFrom = nil
			if !over {
				if t := w.steal(victim, wt); t != nil {
					return t
				}
			}
			victim.signalOldest()
		}
		if over {
			return nil
		}
		if t := w.tryFindTask(wt); t != nil {
			return t
		}
		if round < spins {
			runtime.Gosched()
		} else {
			w.park(wt)
			round = 0
		}
	}
}

func (w *Worker) isOver(wt *wait) bool {
	if wt.awaited != nil {
		return wt.awaited.ended()
	}
	return w.pool.drained.Load()
}

// tryFindTask tries the queue, if w is idle, and then each other worker once.
func (w *Worker) tryFindTask(wt *wait) *task {
	if wt.joiner == nil {
		if w.call = w.pool.dequeue(); w.call != nil {
			return &w.call.root
		}
	}
	all := *w.pool.workers.Load()
	first := rand.IntN(len(all))
	for i := range all {
		if victim := all[(first+i)%len(all)]; victim != w {
			if t := w.steal(victim, wt); t != nil {
				return t
			}
		}
	}
	return nil
}

// steal takes victim's oldest task, unless there is none or wt does not admit it.
func (w *Worker) steal(victim *Worker, wt *wait) *task {
	for {
		seen := victim.deque.Oldest()
		t := seen.Item
		if t == nil || !wt.mayRun(t) {
			return nil
		}
		// The share comes first: once the task is gone, victim may give up the last other one.
		idle := wt.joiner == nil
		if idle {
			if !t.call.acquire() {
				continue
			}
			w.call = t.call
		}
		if victim.deque.Steal(seen) {
			w.pool.steals.Add(1)
			victim.signalOldest()
			return t
		}
		if idle {
			w.releaseCall()
		}
	}
}

// park blocks until there may be work that wt admits, or the wait is over.
func (w *Worker) park(wt *wait) {
	var ended latch
	if wt.awaited != nil {
		ended = wt.awaited.watch()
	}
	w.pool.numParked.Add(1)
	w.parkedIn.Store(wt)
	if !w.isOver(wt) && !w.seesWork(wt) {
		select {
		case w.stealFrom = <-w.wake:
			return
		case <-ended:
		}
	}
	if w.parkedIn.CompareAndSwap(wt, nil) {
		w.pool.numParked.Add(-1)
	} else {
		w.stealFrom = <-w.wake
	}
}

// seesWork reports whether tryFindTask might find something. It takes nothing.
func (w *Worker) seesWork(wt *wait) bool {
	if wt.joiner == nil && w.pool.queued.Load() > 0 {
		return true
	}
	for _, victim := range *w.pool.workers.Load() {
		if t := victim.deque.Oldest().Item; t != nil && victim != w && wt.mayRun(t) {
			return true
		}
	}
	return false
}
