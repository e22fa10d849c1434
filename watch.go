package executor

import (
	"context"

	"github.com/executor/executor/internal/list"
)

// watch drops the waiting tasks of a context when that ends, so that they need
// no worker to get out of the queue. All the tasks with one Done channel share
// a watch, and so one context.AfterFunc. A worker keeps the watch of its latest
// task until it starts another or parks, so that a steady stream of tasks under
// one context does not set up a new watch for each.
type watch struct {
	done  <-chan struct{} // immutable
	batch *batch          // immutable: the batch that this watch is part of, if any

	// Guarded by mu.
	tasks list.List[task] // accepted and still waiting, oldest first
	refs  int             // those tasks, the workers that keep it, and its batch
	stop  func() bool     // undoes the AfterFunc, once that is set up
}

// watchFor returns the watch of a context. The caller must add a task. It needs mu.
func (p *Pool) watchFor(ctx context.Context, done <-chan struct{}) *watch {
	if w := p.watches.Get(done); w != nil && !closed(done) {
		return w
	}
	// A watch whose context has ended may have fired already.
	w := &watch{done: done}
	p.watches.Put(done, w)
	p.later = append(p.later, func() { // AfterFunc calls the context's methods, which are user code
		stop := context.AfterFunc(ctx, func() { p.expire(w) })
		p.mu.Lock()
		needed := w.refs > 0
		if needed {
			w.stop = stop
		}
		p.mu.Unlock()
		if !needed {
			stop()
		}
	})
	return w
}

func (w *watch) add(t *task) {
	t.watch = w
	w.tasks.Push(&t.node, t)
	w.refs++
}

// unwatch gives up a reference to w. It needs mu.
func (p *Pool) unwatch(w *watch) {
	if w.refs--; w.refs > 0 {
		return
	}
	if p.watches.Get(w.done) == w {
		p.watches.Delete(w.done)
	}
	if stop := w.stop; stop != nil {
		w.stop = nil
		p.later = append(p.later, func() { stop() })
	}
}

// keepWatch makes next, which may be nil, the watch that the worker keeps. It needs mu.
func (w *worker) keepWatch(next *watch) {
	if w.watch != next {
		w.swapWatch(next)
	}
}

func (w *worker) swapWatch(next *watch) {
	if next != nil {
		next.refs++
	}
	if w.watch != nil {
		w.pool.unwatch(w.watch)
	}
	w.watch = next
}

// expire drops the waiting tasks of a context that has ended.
func (p *Pool) expire(w *watch) {
	p.lock()
	var tasks []*task
	for t := range w.tasks.All() {
		if !t.detached() {
			tasks = append(tasks, t)
		}
	}
	for _, t := range tasks {
		p.withdraw(t)
		p.doom(t, nil)
	}
	p.unlock()
	each(tasks, p.conclude)
}
