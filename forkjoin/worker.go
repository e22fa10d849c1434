package forkjoin

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync/atomic"

	"github.com/executor/executor/internal/deque"
	"github.com/executor/executor/internal/list"
)

// A Worker is what a task forks and joins with. It is valid only in the function
// that it was passed to, and on that function's goroutine. A forked function must
// use its own parameter, never the Worker of the function around it: name them all w.
type Worker struct {
	pool     *Pool                // immutable
	isGuest  bool                 // immutable; see guest.go
	wake     chan *Worker         // immutable; whoever unparks the worker sends its stealFrom
	parkedIn atomic.Pointer[wait] // set while parked, or about to be

	node    list.Node[Worker] // a guest's place in pool.guests; guarded by pool.guests.mu
	inQueue atomic.Bool       // true only while node is linked; written under pool.guests.mu

	deque deque.Deque[task] // tasks of call only

	// These belong to the goroutine that is running the worker.
	call      *call   // the call to which it holds a reference, or nil
	task      *task   // the innermost task on its stack, or nil
	spare     []*task // for Join to reuse within call
	sweepAt   int     // the length of deque at which Fork sweeps it
	stealFrom *Worker // whose deque it was woken or started to steal from, or nil
}

// Context returns the context of the running call. It has the values and deadline
// of the one given to [Invoke], and also ends on [Pool.ShutdownNow] and when the
// call ends. Unlike the Worker, it may be kept and shared.
func (w *Worker) Context() context.Context { return w.current().call.context().ctx }

// current returns the running task.
func (w *Worker) current() *task {
	if w == nil || w.task == nil {
		panic(errNoTask)
	}
	return w.task
}

func newWorker(p *Pool) *Worker {
	return &Worker{pool: p, wake: make(chan *Worker, 1), sweepAt: minSweep}
}

// addWorker returns a new worker that thieves and wakers can find.
func (p *Pool) addWorker() *Worker {
	w := newWorker(p)
	p.mu.Lock()
	defer p.unlock()
	all := append(listed(p.workers.Load()), w) // readers of the old slice stop short of w
	p.workers.Store(&all)
	return w
}

// listed returns the workers of a published list, which is nil until it is first written.
func listed(workers *[]*Worker) []*Worker {
	if workers == nil {
		return nil
	}
	return *workers
}

// work is the goroutine of a worker that ctl counts. After a Goexit, a new
// goroutine carries on with the same worker, deque and call.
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
		// While the call goes on, more forks are likely. If it has ended, the
		// caller that this woke may be waiting for this worker's processor.
		spin := !w.releaseCall()
		if t := w.findTask(idle, spin); t == nil {
			finished = true
		} else if t.claim() {
			w.run(t)
		}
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

// releaseCall forgets w's call, if it has one, and releases its reference.
// It reports whether that ended the call.
func (w *Worker) releaseCall() (ended bool) {
	c := w.call
	w.call, w.spare, w.sweepAt = nil, nil, minSweep
	return c != nil && c.release()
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
		w.signalPush(t)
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
			w.signalPush(t)
		}
	}
	w.sweepAt = max(minSweep, 2*len(kept))
}
