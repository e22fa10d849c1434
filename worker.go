package executor

import (
	"context"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/executor/executor/internal/ctl"
)

// worker is one unit of ctl's count. It outlives its goroutine if a task or a
// hook calls Goexit. Its fields belong to that goroutine, unless they say otherwise.
type worker struct {
	pool    *Pool   // immutable
	waiter  *waiter // immutable
	job     entry   // the task that it holds, if busy
	busy    bool
	fresh   *runContext   // for its next task, so that none is allocated under a lock
	watch   *watch        // guarded by mu: that of its latest task; see watch.go
	tasks   int           // guarded by mu: its own task, and those that run on it by loan
	idleAt  time.Duration // when its keep-alive began, if idling
	idling  bool
	greeted bool // the WorkerStart hooks have run, and the WorkerExit hooks have not

	_ cacheGap
}

// workerLabels returns the pprof labels of a pool's workers.
func workerLabels(name string) context.Context {
	if name == "" {
		return context.Background()
	}
	return pprof.WithLabels(context.Background(), pprof.Labels("executor.pool", name))
}

// newWorker counts a worker in ctl, or returns nil if there may be no more.
// The caller owes it a goroutine. It needs both locks.
func (p *Pool) newWorker() *worker {
	if !p.ctl.AddWorker(p.max) {
		return nil
	}
	workers := p.ctl.Load().Workers()
	p.largest = max(p.largest, workers)
	if workers > p.core && !p.coreTimeout {
		p.wakeWorkers() // any that parked as core workers have no keep-alive running
	}
	return &worker{pool: p, waiter: newWaiter()}
}

// addWorkers starts the workers that admission would give to the queued tasks.
func (p *Pool) addWorkers(queued int) {
	for demand := p.src.demand(queued); demand > p.free(); {
		if p.ctl.Load().Workers() >= max(p.core, 1) && !p.growFirst && demand-p.free() <= p.capacity {
			return
		}
		w := p.newWorker()
		if w == nil {
			return
		}
		go w.work()
	}
}

// Prestart starts the core workers that are missing, and returns how many.
func (p *Pool) Prestart() (started int) {
	p.lock()
	defer p.unlock()
	for c := p.ctl.Load(); c.State() == ctl.Running && c.Workers() < p.core; c = p.ctl.Load() {
		go p.newWorker().work()
		started++
	}
	return started
}

// wakeWorker sends a parked worker searching. It needs both locks.
func (p *Pool) wakeWorker(w *waiter) {
	p.searching++
	p.wake(w)
}

// wakeWorkers has every parked worker look again at the pool's state and sizes.
func (p *Pool) wakeWorkers() {
	for !p.idle.Empty() {
		p.wakeWorker(p.idle.Front())
	}
}

// work is the worker's goroutine.
func (w *worker) work() {
	p := w.pool
	pprof.SetGoroutineLabels(p.labels) // or it would wear its first submitter's
	serving, retired := false, false
	defer func() {
		switch {
		case retired:
			defer p.dropHold()
		case serving: // Goexit: settle the task, and carry on in a new goroutine
			defer func() { go w.work() }()
			p.lock()
			w.finish()
			p.unlock()
		default: // Goexit in WorkerStart: the new goroutine skips the hooks, or it would end the same way
			go w.work()
			return
		}
		w.greeted = false
		p.callHooks(nil, func(h *Hooks) { callIfSet(h.WorkerExit) })
	}()
	if !w.greeted {
		w.greeted = true
		p.callHooks(nil, func(h *Hooks) { callIfSet(h.WorkerStart) })
	}
	serving = true
	for more := w.busy || w.next(); more; more = w.next() {
		w.serve()
	}
	retired = true
}

// serve runs the task that the worker holds.
func (w *worker) serve() {
	p := w.pool
	if t := w.job.Ref; t != nil {
		p.perform(t)
		pprof.SetGoroutineLabels(p.labels) // pprof.Do in a task leaves its context's behind
		if w.fresh == nil {
			w.fresh = new(runContext)
		}
		return
	}
	err := ErrGoexit
	defer func() {
		if err != nil {
			w.job = entry{Ref: p.failedRecord(err)}
			p.report(w.job.Ref, nil, Outcome{})
		}
	}()
	err = p.crashIfAsked(catch(w.job.Func))
}

// next ends the task that the worker holds and claims another, waiting for one
// if it must. It reports false once the worker has retired.
func (w *worker) next() bool {
	p := w.pool
	p.mu.Lock()
	if p.express && w.busy && w.tasks == 1 && !w.job.Ref.hasSuccessor() {
		w.finish()
		if e, ok := p.fifo.Pop(); ok {
			p.dequeued++
			w.claim(e)
			p.release()
			return true
		}
	}
	p.put.Lock()
	return w.search()
}

// search is next's slow path. It is called with both locks, and releases them.
func (w *worker) search() bool {
	p := w.pool
	w.finish()
	if p.later != nil { // such as a series' OnDone: not while it holds its next task
		p.unlock()
		p.lock()
	}
	w.awaitLoans()
	for yielded := false; ; {
		p.admitWaiting()
		c := p.ctl.Load()
		if c.Workers() > p.max || c.State() != ctl.Running && p.queued() == 0 {
			break
		}
		if !p.paused {
			if e, ok := p.src.pop(); ok {
				p.dequeued++
				w.claim(e)
				p.unlock()
				return true
			}
		}
		if !yielded {
			yielded = true
			p.searching++
			p.unlock()
			runtime.Gosched()
			p.lock()
			p.searching--
			continue
		}
		w.keepWatch(nil)
		keepAlive := w.keepAliveLeft(c)
		if keepAlive <= 0 {
			break
		}
		w.park(keepAlive)
	}
	w.keepWatch(nil)
	p.ctl.RemoveWorker()
	p.holds++ // until its WorkerExit hooks have run
	p.unlock()
	return false
}

// keepAliveLeft returns how much longer an idle worker stays.
func (w *worker) keepAliveLeft(c ctl.Value) time.Duration {
	p := w.pool
	if c.Workers() <= p.core && !p.coreTimeout {
		return forever
	}
	now := p.now()
	if !w.idling {
		w.idling, w.idleAt = true, now
	}
	left := p.keepAlive - (now - w.idleAt)
	if left <= 0 && p.src.demand(p.queued()) >= p.free() {
		return forever // timers, or tasks in a paused pool, are waiting for it
	}
	return left
}

// park sleeps on the idle stack. It needs both locks, and releases them meanwhile.
func (w *worker) park(timeout time.Duration) {
	p := w.pool
	if !p.paused {
		timeout = min(timeout, p.src.parking(w.waiter))
	}
	w.waiter.join(&p.idle)
	p.unlock()
	signalled := w.waiter.sleep(nil, nil, timeout)
	p.lock()
	if !signalled && w.waiter.waiting() {
		w.waiter.leave()
	} else {
		if !signalled {
			w.waiter.sleep(nil, nil, forever) // its waker holds no lock any more
		}
		p.searching--
	}
	p.src.unparked(w.waiter)
}

// claim makes e the worker's task. It needs mu.
func (w *worker) claim(e entry) {
	p := w.pool
	w.job, w.busy, w.idling = e, true, false
	w.tasks++
	p.busy++
	t := e.Ref
	if t == nil {
		p.active++
		w.keepWatch(nil)
		return
	}
	w.keepWatch(t.watch)
	if p.start(t, w.fresh) {
		t.run.worker, w.fresh = w, nil
	}
}

// drop counts one task off the worker, which is free once it has none. It needs mu.
func (w *worker) drop() {
	if w.tasks--; w.tasks == 0 {
		w.pool.busy--
	}
}

// finish ends the task that the worker holds, if any. It needs mu, and put too
// if the task has a successor.
func (w *worker) finish() {
	if !w.busy {
		return
	}
	p := w.pool
	p.finish(w.job.Ref)
	w.job, w.busy = entry{}, false
	w.drop()
}
