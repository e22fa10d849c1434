package executor

import (
	"context"
	"runtime/pprof"
	"time"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/guard"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/probe"
)

// Parking and waking.
//
// A worker that finds no task parks on the idle stack. One that is woken counts
// as searching from that moment until it has looked at the queue. Whoever
// releases putMu keeps this true:
//
//	if a task may start and a worker is parked, some worker is searching.
//
// So a submitter wakes a worker only if none is on its way, and a searcher that
// takes a task wakes the next if tasks remain. No wake-up can be lost, because a
// task is added, and a worker stops searching or parks, only under putMu: either
// the worker sees the task, or the submitter sees the worker. The top of the
// stack is woken first, so that under a trickle the rest reach their keep-alive.
//
// Three other designs are worse. A wake-up for each task, as with sync.Cond, pays
// a goroutine switch for each task of a burst. One lock for both ends makes
// submitters and workers take turns at a cache line. And a worker that yields
// before it parks counts as searching while it sits behind every busy goroutine
// in the process, so a task can wait milliseconds for it.

// idleWorkers is guarded by putMu.
type idleWorkers struct {
	stack     list.List[worker] // the latest at the back
	searching int
}

// take makes a parked worker a searcher. The caller owes it a signal.
func (i *idleWorkers) take(w *worker) {
	i.stack.Remove(&w.inIdle)
	i.searching++
}

// needsWaking reports whether a new task needs the top of the stack woken.
func (i *idleWorkers) needsWaking() bool { return i.searching == 0 && !i.stack.Empty() }

// worker is one unit of ctl's count. It outlives its goroutine if user code calls Goexit.
type worker struct {
	pool   *Pool // immutable
	waiter park.Waiter
	place  place

	// Written under takeMu: by its goroutine, or before that starts.
	job       job    // the task that it has claimed; its goroutine clears Func, which nobody else reads
	hasJob    bool   // it has one
	sample    uint64 // the observer's name for that task, or 0
	lentOut   *loans // a loan of it has outlasted its task
	away      bool   // it is in a callback, and so not about to take a task
	idling    bool
	idleSince time.Duration // when its keep-alive began, if idling

	inAll  list.Node[worker] // guarded by takeMu
	inKept list.Node[worker] // guarded by takeMu
	inIdle list.Node[worker] // guarded by putMu

	// Its goroutine's.
	result        result // of job
	jobBegun      bool   // job has run, or is running
	panicked      *task  // the record made for a bare function that panicked or called Goexit
	startHooksRan bool   // and the WorkerExit hooks have not

	_ cacheGap
}

// job is a bare function without a context, or a record.
type job struct {
	Func func()
	Ref  *task
}

func (j job) entry() entry { return entry{Func: j.Func, Ref: j.Ref} }

// workerLabels returns the pprof labels of a pool's workers.
func workerLabels(name string) context.Context {
	if name == "" {
		return context.Background()
	}
	return pprof.WithLabels(context.Background(), pprof.Labels("executor.pool", name))
}

// work is the worker's goroutine.
func (w *worker) work() {
	p := w.pool
	pprof.SetGoroutineLabels(p.workers.labels) // or it would wear its first submitter's
	serving, retired := false, false
	defer func() {
		switch {
		case retired:
			defer p.life.dropHold()
		case serving: // Goexit: end the task, and carry on in a new goroutine
			defer func() { go w.work() }()
			defer w.exit()
			w.recoverFromGoexit()
			return
		default: // Goexit in WorkerStart: the new goroutine skips the hooks, or it would end the same way
			go w.work()
			return
		}
		w.exit()
	}()
	if !w.startHooksRan {
		w.startHooksRan = true
		p.callHooks(nil, func(h *Hooks) { callIfSet(h.WorkerStart) })
	}
	serving = true
	if !w.hasJob {
		p.lock()
		w.searchAndUnlock()
	}
	for w.hasJob {
		if t := w.job.Ref; t != nil {
			w.runRecord(t)
		} else {
			w.runBare()
		}
	}
	retired = true
}

// exit is the last that a worker's goroutine does.
func (w *worker) exit() {
	w.startHooksRan = false
	defer w.pool.callHooks(nil, func(h *Hooks) { callIfSet(h.WorkerExit) })
	w.place.close()
}

func (w *worker) recoverFromGoexit() {
	p := w.pool
	if w.jobBegun {
		p.lockToFinish(w.job.Ref)
		w.finishLocked()
	} else {
		p.lockTake()
	}
	p.lockPut()
	w.setAwayLocked(!w.hasJob && w.lentOut == nil)
	p.unlock()
}

// runRecord runs t, and goes on to the next task.
func (w *worker) runRecord(t *task) {
	p := w.pool
	for w.jobBegun = true; ; p.takeMu.Unlock() {
		t.run(&w.result)
		pprof.SetGoroutineLabels(p.workers.labels) // pprof.Do in a task leaves its context's behind
		if w.place.spare == nil {
			w.place.spare = new(runContext)
		}
		p.watcher.lockAsWorker()
		if p.awaitUnpinnedLocked(t); p.owed.holdsPut || !w.reuseLocked(t) {
			break
		}
	}
	w.nextAndUnlock()
}

// reuseLocked is all that finishing and claiming come to from one bare function
// with a context to the next: t becomes the next one's record. It reports false,
// having changed nothing, if there is more to do.
func (w *worker) reuseLocked(t *task) bool {
	p, x := w.pool, t.x
	if x == nil || !x.hasContext || x.seen || t.links != nil || w.result.err != nil || w.sample != 0 || !p.queue.fastBare {
		return false
	}
	fn, ctx := p.queue.fifo.PopCall()
	if fn == nil {
		return false
	}
	p.counts.ended[succeeded]++
	t.owner, t.first.Parent, w.result.ran = errorFunc(fn), ctx, false
	x.run = w.place.takeContext(ctx)
	x.run.Data = &w.place
	t.state.Store(uint32(stageClaimed))
	return true
}

// runBare is runRecord for the bare function that the worker has claimed and for
// those that follow it, all under one guard. It and reuseLocked are the only
// exceptions to the rule that every task ends in finishLocked.
func (w *worker) runBare() {
	p := w.pool
	q := &p.queue
	inTask := false
	defer func() {
		if inTask {
			w.reportPanic(ErrGoexit)
		}
	}()
	caught := guard.Catch(func() {
		for fn := w.job.Func; fn != nil; {
			w.job.Func, w.jobBegun, inTask = nil, true, true
			fn()
			inTask = false
			p.watcher.lockAsWorker()
			if fn = nil; q.fastBare && !p.owed.holdsPut {
				fn = q.fifo.PopFunc()
			}
			if fn == nil {
				w.nextAndUnlock()
				fn = w.job.Func
				continue
			}
			// All that finishing and claiming come to, from one bare function to the next.
			p.counts.ended[succeeded]++
			p.takeMu.Unlock()
		}
	})
	if caught == nil {
		return
	}
	if p.crash || !inTask { // the pool's own fault is no task's
		caught.Crash()
	}
	inTask = false
	w.reportPanic(panicError(caught))
	p.lockTake()
	w.nextAndUnlock()
}

// reportPanic gives a record to the bare function that has panicked or called Goexit, and tells the error handler.
func (w *worker) reportPanic(err error) {
	w.panicked = w.pool.newHookedRecord(nil)
	w.panicked.state.Store(uint32(stageRunning) | flagHasRun)
	w.result = result{outcome: panicked, err: errorOfRun(err), ran: true}
	w.pool.alert(w.panicked, w.result)
}

// nextAndUnlock ends the worker's task and claims another, waiting for one if it
// must, or else retires the worker. It is called with takeMu.
func (w *worker) nextAndUnlock() {
	p := w.pool
	w.finishLocked()
	if p.queue.fastTake && p.owed.chores == nil && !p.owed.needsPut && w.lentOut == nil && w.claimNextLocked(true) {
		p.unlock()
		return
	}
	p.lockPut()
	w.searchAndUnlock()
}

// claimNextLocked claims the next task, if there is one. It needs both locks, or else fast and fastTake.
//
// It is a function of its own so that the entry is not on the stack of a worker that parks. That
// stays within a goroutine's first stack, which would otherwise have to be copied under both locks.
func (w *worker) claimNextLocked(fast bool) bool {
	var e entry
	reason, ok := w.pool.queue.popLocked(&e, fast)
	if ok {
		w.claimLocked(&e, reason)
	}
	return ok
}

// searchAndUnlock is the slow path of nextAndUnlock. It is called with both locks.
func (w *worker) searchAndUnlock() {
	p := w.pool
	q := &p.queue
	for {
		w.setAwayLocked(false)
		p.settleLocked()
		if p.owed.chores != nil { // not while it has its next task, or is on the idle stack
			w.setAwayLocked(w.lentOut == nil)
			p.unlock()
			p.lock()
			continue
		}
		if w.lentOut != nil {
			p.sleepAndUnlock(&w.lentOut.worker, nil)
			p.lock()
			continue
		}
		c, queued := p.ctl.Load(), q.lenLocked()
		if c.Workers() > p.max || c.State() != ctl.Running && queued == 0 {
			break
		}
		if queued > 0 && !p.life.paused && w.claimNextLocked(false) {
			p.unlock()
			return
		}
		keepAlive := w.keepAliveLeftLocked(c)
		if keepAlive <= 0 {
			break
		}
		w.parkLocked(keepAlive)
	}
	p.workers.removeLocked(w)
	p.unlock()
}

// parkLocked sleeps on the idle stack. It needs both locks, and releases them meanwhile.
func (w *worker) parkLocked(timeout time.Duration) {
	p := w.pool
	q := &p.queue
	if q.traits.delays && !p.life.paused {
		timeout = min(timeout, q.source.parking(w))
	}
	p.idle.stack.Push(&w.inIdle, w)
	p.unlock()
	pprof.SetGoroutineLabels(p.workers.labels) // as in runRecord, but once for any number of bare functions
	signalled := w.waiter.Sleep(nil, nil, timeout)
	p.lock()
	if w.inIdle.Linked() {
		p.idle.take(w)
	} else if !signalled {
		p.unlock()
		w.waiter.Collect()
		p.lock()
	}
	p.idle.searching--
	if w.inKept.Linked() {
		p.workers.keptForPending.Remove(&w.inKept)
	}
	if q.traits.delays {
		q.source.unparked(w)
	}
}

// claimFirstLocked gives a new worker its first task. If that has to wait for the
// WorkerStart hooks, it counts as running meanwhile, since nothing can take it back.
func (w *worker) claimFirstLocked(e entry) {
	if w.claimLocked(&e, nil); e.Ref != nil && e.Ref.stage() == stageClaimed && w.pool.hasWorkerStart() {
		e.Ref.markRunning()
	}
}

// claimLocked makes e the worker's task. If there is a reason, the worker is to drop it.
func (w *worker) claimLocked(e *entry, reason *notRunError) {
	probe.Step()
	p, j := w.pool, job{e.Func, e.Ref}
	if w.setAwayLocked(false); e.Call != nil {
		j = job{Ref: p.recordLocked(*e)}
	}
	if o := p.workers.observer; o != nil && reason == nil {
		if w.sample = o.startedLocked(p.workers.busy + 1); w.sample != 0 {
			j = job{Ref: p.recordLocked(j.entry())}
		}
	}
	w.job, w.hasJob, w.idling = j, true, false
	p.workers.busy++
	if j.Ref == nil {
		p.counts.active++
		return
	}
	w.result = p.claimLocked(j.Ref, &w.place, reason)
	w.result.timed = w.sample != 0
}

// finishLocked ends the worker's task. The worker is free from then on, unless it is lent out.
func (w *worker) finishLocked() {
	p := w.pool
	t := w.job.Ref
	if t == nil {
		t, w.panicked = w.panicked, nil
	}
	w.job, w.hasJob, w.jobBegun = job{}, false, false
	if t == nil {
		p.counts.active--
		p.counts.ended[succeeded]++
		p.workers.busy--
		return
	}
	if l := t.loans(); l != nil && l.outlast(t) {
		w.lentOut, l.heldWorker = l, w
	} else {
		p.workers.busy--
	}
	r := w.result
	w.result.err = nil
	p.endRunLocked(t, r)
	if sample := w.sample; sample != 0 {
		if w.sample = 0; p.workers.observer != nil {
			p.workers.observer.endedLocked(sample, r)
		}
	}
}

// setAwayLocked says whether a free worker is in a callback. It needs both locks for a change.
func (w *worker) setAwayLocked(away bool) {
	if w.away == away {
		return
	}
	if w.away = away; away {
		w.pool.workers.away++
	} else {
		w.pool.workers.away--
	}
}
