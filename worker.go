package executor

import (
	"context"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/list"
)

// worker is one unit of ctl's count. It outlives its goroutine if a task or a hook calls Goexit.
type worker struct {
	pool   *Pool   // immutable
	waiter *waiter // immutable

	// Written under mu: by its goroutine, or while that is parked, yielding or yet to start.
	busy   bool        // it holds a task
	job    entry       // that task; its goroutine clears Func, which nobody else reads
	fresh  *runContext // for its next task, so that none is allocated under a lock; its goroutine renews it with no lock
	record *task       // for the tasks of a stream that have none
	idling bool
	idleAt time.Duration // when its keep-alive began, if idling

	// Guarded by mu.
	tasks int    // its own task, and those that run on it by loan
	watch *watch // that of its latest task; see cancel.go
	frame frame
	node  list.Node[worker]

	// Its goroutine's.
	mishap  *task // the record made for a bare function that panicked or called Goexit
	greeted bool  // the WorkerStart hooks have run, and the WorkerExit hooks have not

	_ cacheGap
}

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
	if !w.busy {
		p.lock()
		w.search()
	}
	for w.busy {
		if t := w.job.Ref; t != nil {
			w.serve(t)
		} else {
			w.serveBare()
		}
	}
	retired = true
}

// serve performs t, and goes on to the next task.
func (w *worker) serve(t *task) {
	p := w.pool
	p.perform(t)
	if w.fresh == nil {
		pprof.SetGoroutineLabels(p.labels) // pprof.Do in a task leaves its context's behind
		w.fresh = new(runContext)
	}
	p.mu.Lock()
	w.next()
}

// serveBare is serve for the bare function that the worker holds and for those
// that follow it, all under one guard.
func (w *worker) serveBare() {
	p := w.pool
	inTask, err := false, ErrGoexit
	report := func() {
		w.mishap = p.failedRecord(err)
		p.report(w.mishap, nil, Outcome{})
	}
	defer func() {
		if inTask {
			report()
		}
	}()
	err = catch(func() {
		for fn := w.job.Func; fn != nil; {
			w.job.Func, inTask = nil, true
			fn()
			inTask = false
			p.mu.Lock()
			if fn = nil; p.express {
				fn = p.fifo.PopFunc()
			}
			if fn == nil {
				w.next()
				fn = w.job.Func
				continue
			}
			// All that finish and claim come to, from one bare function to the next.
			p.ended[succeeded]++
			p.dequeued++
			p.mu.Unlock()
		}
	})
	if err == nil {
		return
	}
	if p.crash || !inTask { // the pool's own fault is no task's
		crash(err)
	}
	inTask = false
	report()
	p.mu.Lock()
	w.next()
}

// next ends the task that the worker holds and claims another, waiting for one
// if it must, or else retires the worker. It is called with mu, and releases it.
func (w *worker) next() {
	p := w.pool
	if p.express && w.tasks == 1 && !w.job.Ref.hasSuccessor() {
		w.finish()
		if e, ok := p.fifo.Pop(); ok {
			p.dequeued++
			if w.claim(e); !p.streamOver {
				p.release()
				return
			}
			p.put.Lock()
			p.unlock()
			return
		}
	}
	p.put.Lock()
	w.search()
}

// search is next's slow path. It is called with both locks, and releases them.
func (w *worker) search() {
	p := w.pool
	plain := !w.job.Ref.hasSuccessor()
	w.finish()
	if p.later != nil { // such as a series' OnDone: not while it holds its next task
		p.unlock()
		p.lock()
	}
	w.awaitLoans()
	for yielded := false; ; {
		if !p.noRoom.Empty() {
			p.admitWaiting()
		}
		c := p.ctl.Load()
		if c.Workers() > p.max || c.State() != ctl.Running && p.queued() == 0 {
			break
		}
		if !p.paused && p.queued() > 0 {
			if e, ok := p.src.pop(); ok {
				p.dequeued++
				w.claim(e)
				p.unlockAsWorker(plain)
				return
			}
		}
		if !yielded && p.searching < maxYielders {
			yielded = true
			if w.yield(plain) {
				return
			}
			continue
		}
		w.keepWatch(nil)
		keepAlive := w.keepAliveLeft(c)
		if keepAlive <= 0 {
			break
		}
		if w.park(keepAlive) {
			return
		}
	}
	w.keepWatch(nil)
	p.ctl.RemoveWorker()
	p.workers.Remove(&w.node)
	p.holds++ // until its WorkerExit hooks have run
	p.unlock()
}

// maxYielders is the number of searchers at which a worker parks without yielding
// first. A second saves a wake-up when the first takes a task; more only crowd the scheduler.
const maxYielders = 2

// yield lets submitters run before the worker gives up and parks. It is called with
// both locks. It reports true, with none, if it has been handed a task, and otherwise holds both again.
func (w *worker) yield(plain bool) (handed bool) {
	p := w.pool
	p.searching++
	p.yielder = w
	p.unlockAsWorker(plain)
	runtime.Gosched()
	p.lock()
	p.searching--
	p.yielder = nil
	if !w.busy {
		return false
	}
	p.unlockAsWorker(true)
	return true
}

// unlockAsWorker is unlock for a worker that has taken a task or is searching,
// and, if plain, has queued none.
func (p *Pool) unlockAsWorker(plain bool) {
	p.unlockEased(plain && p.direct && (p.searching > 0 || p.queued() == 0))
}

// park sleeps on the idle stack. It is called with both locks. It reports true,
// with none, if it has been handed a task, and otherwise holds both again.
func (w *worker) park(timeout time.Duration) (handed bool) {
	p := w.pool
	if !p.paused {
		timeout = min(timeout, p.src.parking(w.waiter))
	}
	w.waiter.join(&p.idle)
	p.unlock()
	pprof.SetGoroutineLabels(p.labels) // as in serve, but once for any number of bare functions
	if !w.waiter.sleep(nil, nil, timeout) {
		p.lock()
		if w.waiter.waiting() {
			w.waiter.leave()
			p.src.unparked(w.waiter)
			return false
		}
		p.unlock()
		w.waiter.sleep(nil, nil, forever)
	}
	if w.busy {
		return true
	}
	p.lock()
	p.searching--
	p.src.unparked(w.waiter)
	return false
}

// claim makes e the worker's task. It needs mu.
func (w *worker) claim(e entry) {
	p := w.pool
	if e.Call != nil {
		if w.record == nil {
			w.record = new(task)
		}
		e = p.stream.fill(w.record, p, e.Call)
	}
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
	if p.start(t) {
		c := w.fresh
		if w.fresh = nil; c == nil {
			c = new(runContext)
		}
		c.enter(t, &w.frame)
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
	t := w.job.Ref
	if t == nil {
		t, w.mishap = w.mishap, nil
	}
	p.finish(t)
	if t != nil && t == w.record {
		if t.exposed {
			w.record = nil
		} else {
			*t = task{}
		}
	}
	w.job, w.busy = entry{}, false
	w.drop()
}
