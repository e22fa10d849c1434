package forkjoin

import "math/rand/v2"

// Parking and waking.
//
// Work becomes available when a call is queued, or when a task becomes the oldest
// of its deque: it is pushed on an empty one, or the task before it is stolen.
// Other forks, which are nearly all of them, wake nobody.
//
//	Whoever makes work available:       A worker that parks:
//	  publishes the work,                 counts itself in numParked and sets parkedIn,
//	  reads numParked and each parkedIn.  looks at the queue and at the deques.
//
// Each side writes before it reads, so one sees the other. The end of the pool
// (drained) and of an awaited task (its latch) are published and seen in the same way.
//
// Whoever clears a worker's parkedIn has unparked it. A waker that does also says
// where the work is: it sends the worker whose deque has the task, or nil for the
// queue. Each piece of work wakes only one worker, so that worker looks there first,
// and wakes another in its place if it cannot take the task. Waking every parked
// worker would be simpler, but each steal would wake them all, even joins that cannot help.
//
// A worker never calls runtime.Gosched while it looks for work. That would put it
// behind every busy goroutine for tens of milliseconds, where no waker can reach it.

// spinBudget is about how many deques a worker looks at, going round them all,
// before it parks. That takes a few microseconds, as parking and being woken do.
const spinBudget = 512

// signalWork wakes or starts a worker for t, the oldest task of victim's deque, or
// for a queued call if both are nil. It does nothing if no worker is free for it.
func (p *Pool) signalWork(victim *Worker, t *task) {
	if p.numParked.Load() > 0 {
		if unparkOne(listed(p.workers.Load()), victim, t) || t != nil && unparkOne(listed(t.call.guests.Load()), victim, t) {
			return
		}
	}
	if p.ctl.AddWorker(p.parallelism) {
		go func() {
			w := p.addWorker()
			w.stealFrom = victim
			w.work()
		}()
	}
}

// unparkOne wakes the first of the workers that is parked and may take the work, if there is one.
func unparkOne(workers []*Worker, victim *Worker, t *task) bool {
	for _, w := range workers {
		wt := w.parkedIn.Load()
		if wt != nil && (wt.joiner == nil || t != nil && w != victim && wt.mayRun(t)) && w.unpark(wt, victim) {
			return true
		}
	}
	return false
}

// signalPush is signalWork for a task that w has pushed on its empty deque.
func (w *Worker) signalPush(t *task) {
	p := w.pool
	if w.isGuest {
		p.guests.add(w)
	}
	if p.numParked.Load() > 0 || p.ctl.Load().Workers() < p.parallelism { // else every worker is busy
		p.signalWork(w, t)
	}
}

// signalOldest is signalWork for the oldest task of w's deque, if there is one.
func (w *Worker) signalOldest() {
	if t := w.deque.Oldest().Item; t != nil {
		w.pool.signalWork(w, t)
	}
}

// unpark wakes w to steal from victim, and reports false if w is not parked in wt.
func (w *Worker) unpark(wt *wait, victim *Worker) bool {
	if wt == nil || !w.parkedIn.CompareAndSwap(wt, nil) {
		return false
	}
	w.pool.numParked.Add(-1)
	w.wake <- victim
	return true
}

// findTask returns a task that w may run during wt, from the queue or from another
// worker, or nil once the wait is over. An idle worker also gets a reference to
// the task's call. Unless spin is set, w looks only once before it first parks.
func (w *Worker) findTask(wt *wait, spin bool) *task {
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
		if !spin || round >= spinBudget/w.pool.parallelism {
			w.park(wt)
			round, spin = 0, true
		}
	}
}

func (w *Worker) isOver(wt *wait) bool {
	if wt.awaited != nil {
		return wt.awaited.ended()
	}
	return w.pool.drained.Load()
}

// tryFindTask tries the queue, if w is idle, and then the other workers' deques.
func (w *Worker) tryFindTask(wt *wait) *task {
	if wt.joiner == nil {
		if w.call = w.pool.dequeue(); w.call != nil {
			return &w.call.root
		}
	}
	for victim := w.findVictim(wt); victim != nil; victim = w.findVictim(wt) {
		if t := w.steal(victim, wt); t != nil {
			return t
		}
	}
	return nil
}

// findVictim returns another worker whose oldest task w may run during wt, or nil.
func (w *Worker) findVictim(wt *wait) *Worker {
	if victim := w.findVictimAmong(listed(w.pool.workers.Load()), wt); victim != nil {
		return victim
	}
	if wt.joiner == nil {
		return w.pool.guests.withTasks()
	}
	return w.findVictimAmong(listed(wt.joiner.call.guests.Load()), wt)
}

// findVictimAmong starts at a random worker, so that thieves spread out.
func (w *Worker) findVictimAmong(workers []*Worker, wt *wait) *Worker {
	if len(workers) == 0 {
		return nil
	}
	first := rand.IntN(len(workers))
	for i := range workers {
		victim := workers[(first+i)%len(workers)]
		if t := victim.deque.Oldest().Item; t != nil && victim != w && wt.mayRun(t) {
			return victim
		}
	}
	return nil
}

// steal takes victim's oldest task, unless there is none or w may not run it during wt.
func (w *Worker) steal(victim *Worker, wt *wait) *task {
	for {
		seen := victim.deque.Oldest()
		t := seen.Item
		if t == nil || !wt.mayRun(t) {
			return nil
		}
		// The reference comes first: once the task is gone, victim may release the last other one.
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

// park blocks until there may be work that w may run during wt, or the wait is over.
func (w *Worker) park(wt *wait) {
	var ended latch // stays nil if the wait is idle, or already over
	if wt.awaited != nil {
		ended = wt.awaited.watch()
	}
	w.pool.numParked.Add(1)
	w.parkedIn.Store(wt)
	if !w.isOver(wt) && !w.seesWork(wt) {
		if ended == nil { // a plain receive costs less than a select
			w.stealFrom = <-w.wake
			return
		}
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
	return wt.joiner == nil && w.pool.queued.Load() > 0 || w.findVictim(wt) != nil
}
