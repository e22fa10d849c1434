package executor

import (
	"context"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/table"
)

// watch drops the waiting tasks of a context when that ends, so that they need
// no worker to get out of the queue. All the tasks with one Done channel share
// a watch, and so one context.AfterFunc. If several have shared it, a worker keeps
// the watch of its latest task until it starts another or parks, so that a trickle
// of tasks under one context does not set up a new watch for each.
type watch struct {
	done  <-chan struct{} // immutable
	batch *batch          // immutable: the batch that this watch is part of, if any

	// Guarded by mu.
	tasks  list.List[task]                     // accepted and still waiting, except for a stream's
	refs   int                                 // those tasks, the workers that keep it, its stream and its batch
	entry  table.Entry[<-chan struct{}, watch] // its place in Pool.watches, unless it is a batch's
	shared bool                                // its context has had more than one task
	stop   func() bool                         // undoes the AfterFunc, once that is set up
}

// track sees to it that an accepted task stops waiting when its context or its
// MaxWait ends. The caller must then add it to the source or to its line. It needs both locks.
func (p *Pool) track(r *request) {
	t := r.Ref
	if t == nil {
		return
	}
	if t.limitsWait() {
		p.limitWait(t)
	}
	if r.batch != nil {
		p.nudge(&r.batch.waiters)
	} else if r.needsWatch() {
		t.watch = p.watchFor(t.ctx, r.done)
	} else {
		return
	}
	if p.direct && r.line == nil {
		if t.watch != p.stream.watch {
			p.beginStream(t)
		}
		if t.watch == p.stream.watch {
			return
		}
	}
	t.watch.add(t)
}

// watchFor returns the watch of a context. The caller must add a task. It needs mu.
func (p *Pool) watchFor(ctx context.Context, done <-chan struct{}) *watch {
	key := table.KeyOf(done)
	if w := p.watches.Get(key); w != nil && !closed(done) {
		w.shared = true
		return w
	}
	// A watch whose context has ended may have fired already.
	w := &watch{done: done}
	p.watches.Add(&w.entry, key, w)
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
	t.node = new(list.Node[task])
	w.tasks.Push(t.node, t)
	w.refs++
}

// unwatch gives up a reference to w. It needs mu.
func (p *Pool) unwatch(w *watch) {
	if w.refs--; w.refs > 0 {
		return
	}
	p.watches.Remove(&w.entry)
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
	p := w.pool
	if next != nil && next.shared {
		next.refs++
	} else {
		next = nil
	}
	if w.watch != nil {
		// The stream may have run dry, and must not keep its context alive.
		p.streamOver = p.streamOver || w.watch == p.stream.watch
		p.unwatch(w.watch)
	}
	w.watch = next
}

// expire drops the waiting tasks of a context that has ended.
func (p *Pool) expire(w *watch) {
	p.lock()
	p.endStream()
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
	p.concludeAll(tasks)
}
