package forkjoin

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync/atomic"

	"github.com/executor/executor/internal/deque"
)

// A Worker is what a task forks and joins with. It is valid only in the function
// that it was passed to, and on that function's goroutine. A forked function must
// use its own parameter, never the Worker of the function around it: name them all w.
type Worker struct {
	pool     *Pool                // immutable
	wake     chan *Worker         // immutable; carries one tip for each nap that another goroutine ends
	parkedIn atomic.Pointer[wait] // set while parked, or about to be

	deque deque.Deque[task] // tasks of call only

	// These belong to the goroutine that is running the worker.
	call      *call   // the call in which it holds a share, or nil
	task      *task   // the innermost task on its stack, or nil
	spare     []*task // for Join to reuse within call
	sweepAt   int     // the length of deque at which Fork sweeps it
	stealFrom *Worker // whose deque it was woken or started to steal from, or nil
}

// Context returns the context of the running call. It has the values and deadline
// of the one given to [Invoke], and also ends on [Pool.ShutdownNow] and when the
// call ends. Unlike the Worker, it may be kept and shared.
func (w *Worker) Context() context.Context { return w.current().call.ctx }

// current returns the running task.
func (w *Worker) current() *task {
	if w == nil || w.task == nil {
		panic(errNoTask)
	}
	return w.task
}

// newWorker returns a worker that thieves and wakers can find.
func (p *Pool) newWorker() *Worker {
	w := &Worker{pool: p, wake: make(chan *Worker, 1), sweepAt: minSweep}
	p.editWorkers(func(all []*Worker) []*Worker { return append(all, w) })
	return w
}

// editWorkers replaces the list of workers with what edit makes of a copy.
func (p *Pool) editWorkers(edit func([]*Worker) []*Worker) {
	for {
		old := p.workers.Load()
		if all := edit(slices.Clone(*old)); p.workers.CompareAndSwap(old, &all) {
			return
		}
	}
}

// work is the goroutine of a worker that ctl counts. After a Goexit, a new
// goroutine carries on with the same worker, deque and share.
func (w *Worker) work() {
	finished := false
	defer func() {
		if !finished {
			go w.work()
			return
		}
		w.pool.ctl.RemoveWorker()
		w.pool.tryTerminate()
	}()
	pprof.SetGoroutineLabels(context.Background()) // not those of whoever started it
	for idle := new(wait); !finished; {
		w.runOwnTasks()
		w.releaseCall()
		if t := w.findTask(idle); t == nil {
			finished = true
		} else if t.claim() {
			w.run(t)
		}
	}
}

// runAsGuest runs t, if it can claim it, and what t forks, on the calling goroutine.
// That goroutine may belong to a worker of another call, so it acts as a guest: a
// short-lived worker that ctl does not count. It uses up the caller's share in t's call.
func runAsGuest(t *task) {
	p := t.call.pool
	guest := p.newWorker()
	guest.call = t.call
	defer func() {
		if guest.deque.Len() > 0 { // Goexit
			retryOnGoexit(guest.runOwnTasks)
		}
		p.editWorkers(func(all []*Worker) []*Worker {
			return slices.DeleteFunc(all, func(w *Worker) bool { return w == guest })
		})
		guest.releaseCall()
	}()
	if t.claim() {
		guest.run(t)
		guest.runOwnTasks()
	}
}

// runOwnTasks runs w's own tasks until none is left.
func (w *Worker) runOwnTasks() {
	for t := w.deque.Pop(); t != nil; t = w.deque.Pop() {
		if t.claim() {
			w.run(t)
		}
	}
}

// releaseCall forgets w's call, if it has one, and gives up its share.
func (w *Worker) releaseCall() {
	if c := w.call; c != nil {
		w.call, w.spare, w.sweepAt = nil, nil, minSweep
		c.release()
	}
}

// spareTask returns an unclaimed task of the running call.
func (w *Worker) spareTask() *task {
	c := w.current().call
	last := len(w.spare) - 1
	if last < 0 {
		return &task{call: c}
	}
	t := w.spare[last]
	w.spare[last], w.spare = nil, w.spare[:last]
	return t
}

// fork pushes t as a child of the running task.
func (w *Worker) fork(t *task) {
	if t.parent.Load() != w.task { // a spare task mostly has the right parent already
		t.depth = w.task.depth + 1
		t.parent.Store(w.task)
	}
	if w.deque.Push(t) {
		w.pool.signalWork(w, t)
	}
}

// popClaimed drops the newest tasks of the deque for as long as they are claimed.
func (w *Worker) popClaimed() {
	for t := w.deque.Newest(); t != nil && t.claimed.Load(); t = w.deque.Newest() {
		w.deque.Pop()
	}
}

const minSweep = 64

// sweep drops every claimed task from the deque. Joins that are out of order leave
// those behind, with their results, where popClaimed may never reach them. Fork
// sweeps each time the deque has doubled, which is a constant cost for each fork.
func (w *Worker) sweep() {
	kept := make([]*task, 0, w.deque.Len())
	for t := w.deque.Pop(); t != nil; t = w.deque.Pop() {
		if !t.claimed.Load() {
			kept = append(kept, t)
		}
	}
	for _, t := range slices.Backward(kept) {
		if w.deque.Push(t) {
			w.pool.signalWork(w, t)
		}
	}
	w.sweepAt = max(minSweep, 2*len(kept))
}
