package executor

import (
	"context"
	"sync/atomic"

	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/probe"
	"github.com/executor/executor/internal/table"
	"github.com/executor/executor/internal/taskctx"
)

// Watching contexts.
//
// A waiting task whose context ends must leave without the help of a worker. That
// takes a context.AfterFunc, which costs more than all the rest of a task. But
// while a worker is free it is about to take the queued tasks, and checks each
// one's context as it does. So the rule is:
//
//	a queued task's context is watched, or a worker is free and the pool is not paused.
//
// A worker whose task has returned, and that waits for takeMu, counts as free here:
// short tasks keep most workers at that lock. Whoever uses up the last free worker,
// or pauses the pool, sets up the watches of the backlog after unlocking. Held tasks and timers are always watched, and so
// are new tasks once the backlog has reached maxBacklog.
//
// A context's methods are user code, so they are called under no lock, and they
// must not be called once the task's future has resolved. Whoever calls the
// context of a task that is in another goroutine's charge pins the task first,
// and a task is not finished while it is pinned.

const (
	maxBacklog = 4096
	watchBatch = 32 // tasks that are pinned at a time
)

// watch is the waiting tasks whose contexts have one Done channel, oldest first. It is guarded by takeMu.
//
// A context with an AfterFunc method of its own is the exception. Using that
// saves a goroutine, but it is a call of one task's context, so the watch is that task's alone.
type watch struct {
	first   *task
	len     int
	signal  taskctx.Signal // immutable
	entry   table.Entry[<-chan struct{}, watch]
	stop    func() bool // undoes the AfterFunc; nil for the two backlogs
	private bool        // immutable: it is one task's, and stop is user code
}

// watchLink is a task's place in the ring of a watch. It is smaller than a list.Node, which counts for timers.
type watchLink struct {
	in         *watch
	prev, next *task
}

func (w *watch) add(t *task) {
	w.len++
	if w.first == nil {
		w.first, t.watch = t, watchLink{w, t, t}
		return
	}
	last := w.first.watch.prev
	t.watch = watchLink{w, last, w.first}
	last.watch.next, w.first.watch.prev = t, t
}

func (w *watch) remove(t *task) {
	l := t.watch
	l.prev.watch.next, l.next.watch.prev = l.next, l.prev
	if w.len--; w.len == 0 {
		w.first = nil
	} else if w.first == t {
		w.first = l.next
	}
	t.watch = watchLink{}
}

// contextWatcher is guarded by takeMu.
type contextWatcher struct {
	pool      *Pool // immutable
	watches   table.Table[<-chan struct{}, watch]
	deferred  watch        // tasks that need no watch while a worker is free, besides those that the queue knows of
	urgent    watch        // tasks that need one in any case
	grew      bool         // one of those two has grown since the locks were taken
	saturated bool         // no worker was free at the last reconciling
	returning atomic.Int32 // workers that wait for takeMu after a task; falls under takeMu
	pinned    park.List    // goroutines that wait to finish a task that is pinned
}

// saturatedLocked reports whether no worker is about to take the queued tasks.
func (cw *contextWatcher) saturatedLocked() bool {
	p := cw.pool
	return p.workers.freeLocked() <= p.workers.away && cw.returning.Load() == 0 || p.life.paused || p.queue.traits.delays
}

// lockAsWorker takes takeMu for a worker whose task has returned. If the rule has
// rested on this worker alone, it takes putMu too, so that unlocking looks at it again.
func (cw *contextWatcher) lockAsWorker() {
	p := cw.pool
	if probe.Step(); p.takeMu.TryLock() {
		return
	}
	cw.returning.Add(1)
	p.takeMu.Lock()
	if cw.returning.Add(-1) == 0 && !cw.saturated && cw.saturatedLocked() {
		p.lockPut()
	}
}

// mustWatchLocked reports whether the context of a task that is queued now has to be watched.
func (cw *contextWatcher) mustWatchLocked() bool {
	return cw.saturatedLocked() || cw.deferred.len >= maxBacklog
}

// reconcileLocked keeps the rule above. It needs both locks.
func (cw *contextWatcher) reconcileLocked() {
	p := cw.pool
	q := &p.queue
	saturated := cw.saturatedLocked()
	if saturated {
		if q.maxUnwatched = 0; q.unwatched > 0 {
			q.takeUnwatchedLocked(cw.deferLocked)
		}
	} else {
		q.maxUnwatched = maxBacklog - cw.deferred.len
	}
	due := cw.grew || saturated && !cw.saturated
	if cw.grew, cw.saturated = false, saturated; due && cw.nextLocked() != nil {
		p.choresLocked().addQuick(cw.watchBacklog)
	}
	if watching := q.unwatched >= q.maxUnwatched; watching != p.hints.watching.Load() {
		p.hints.watching.Store(watching)
	}
}

// deferLocked puts a waiting task in a backlog, unless its context is watched or cannot end.
func (cw *contextWatcher) deferLocked(t *task) {
	if !t.mayEnd() {
		return
	}
	backlog := &cw.deferred
	if t.isHeld() || cw.deferred.len >= maxBacklog+maxInbox {
		backlog = &cw.urgent
	}
	if t.watch.in == nil || t.watch.in == &cw.deferred && t.isHeld() {
		cw.moveLocked(t, backlog)
		cw.grew = true
	}
}

// nextLocked returns a task whose context has to be watched and is not, or nil.
func (cw *contextWatcher) nextLocked() *task {
	if t := cw.urgent.first; t != nil || !cw.saturated {
		return t
	}
	return cw.deferred.first
}

// watchBacklog sets up watches for as long as the rule calls for them.
func (cw *contextWatcher) watchBacklog(next *chores) {
	p := cw.pool
	var (
		batch [watchBatch]struct {
			task    *task
			signal  taskctx.Signal
			private *watch
		}
		n, asked int
	)
	p.lockTake()
	for ; n < watchBatch && cw.nextLocked() != nil; n++ {
		batch[n].task = cw.nextLocked()
		cw.forgetLocked(batch[n].task)
		batch[n].task.linksLocked().pins++
	}
	next.add(p.release())
	if n == 0 {
		return
	}
	defer func() {
		p.lockTake()
		for i, b := range batch[:n] {
			switch t := b.task; {
			case b.private != nil:
				cw.watchPrivatelyLocked(t, b.private)
			case t.stage() != stageWaiting:
			case i < asked:
				cw.shareWatchLocked(t, b.signal)
			default: // an earlier context called Goexit
				cw.moveLocked(t, &cw.urgent)
			}
			cw.unpinLocked(b.task)
		}
		if cw.nextLocked() != nil {
			next.addQuick(cw.watchBacklog)
		}
		next.add(p.release())
	}()
	for i := range batch[:n] {
		asked++
		p.guard(nil, func() {
			ctx := batch[i].task.context()
			if batch[i].signal = taskctx.SignalOf(ctx); batch[i].signal.Done() != nil && hasAfterFunc(ctx) {
				w := &watch{signal: batch[i].signal, private: true}
				// context.AfterFunc would call ctx when it fires, which may be after the task has finished.
				w.stop = ctx.(afterFuncer).AfterFunc(func() { go cw.expire(w) })
				batch[i].private = w
			}
		})
	}
}

type afterFuncer interface{ AfterFunc(func()) func() bool }

func hasAfterFunc(ctx context.Context) bool {
	_, ok := ctx.(afterFuncer)
	return ok
}

// watchLocked has a waiting task dropped when signal, which is that of its context, ends. It needs both locks.
func (cw *contextWatcher) watchLocked(t *task, signal taskctx.Signal) {
	if signal.Done() != nil && hasAfterFunc(t.context()) {
		cw.moveLocked(t, &cw.urgent)
		cw.grew = true
		return
	}
	cw.shareWatchLocked(t, signal)
}

func (cw *contextWatcher) shareWatchLocked(t *task, signal taskctx.Signal) {
	if signal.Done() == nil {
		cw.forgetLocked(t)
		return
	}
	key := table.KeyOf(signal.Done())
	w := cw.watches.Get(key)
	if w == nil {
		w = &watch{signal: signal}
		cw.watches.Add(&w.entry, key, w)
		w.stop = context.AfterFunc(&w.signal, func() { cw.expire(w) }) // a Signal calls no user code
	}
	cw.moveLocked(t, w)
}

// watchPrivatelyLocked puts t in a watch that has been set up under no lock, and so may have come too late.
func (cw *contextWatcher) watchPrivatelyLocked(t *task, w *watch) {
	switch cw.moveLocked(t, w); {
	case t.stage() != stageWaiting:
		cw.forgetLocked(t)
	case taskctx.Closed(w.signal.Done()):
		go cw.expire(w) // not here: this may be a worker that is parked, or has claimed a task
	}
}

func (cw *contextWatcher) moveLocked(t *task, w *watch) {
	if t.watch.in != w {
		cw.forgetLocked(t)
		w.add(t)
	}
}

// forgetLocked takes t out of its watch or backlog, if it is in one.
func (cw *contextWatcher) forgetLocked(t *task) {
	w := t.watch.in
	if w == nil {
		return
	}
	switch w.remove(t); {
	case w.private:
		cw.whilePinnedLocked(t, func() { cw.pool.guard(nil, func() { w.stop() }) })
	case w.len == 0 && w.stop != nil:
		cw.watches.Remove(&w.entry)
		w.stop()
	}
}

// expire drops the waiting tasks of a context that has ended.
func (cw *contextWatcher) expire(w *watch) {
	p := cw.pool
	p.lock()
	for w.first != nil {
		p.dropLocked(w.first, nil)
	}
	p.unlock()
}

// whilePinnedLocked has fn, which calls t's context, run once the locks are released.
func (cw *contextWatcher) whilePinnedLocked(t *task, fn func()) {
	p := cw.pool
	t.linksLocked().pins++
	p.choresLocked().addFirst(func(next *chores) {
		defer func() {
			p.lockTake()
			cw.unpinLocked(t)
			next.add(p.release())
		}()
		fn()
	})
}

func (cw *contextWatcher) unpinLocked(t *task) {
	if t.links.pins--; t.links.pins == 0 {
		cw.pool.wakeAllLocked(&cw.pinned)
	}
}

// lockToFinish takes takeMu at a moment when t, which may be nil, is not pinned.
func (p *Pool) lockToFinish(t *task) {
	p.lockTake()
	p.awaitUnpinnedLocked(t)
}

// awaitUnpinnedLocked releases the locks for as long as t, which may be nil, is pinned.
func (p *Pool) awaitUnpinnedLocked(t *task) {
	for t != nil && t.links != nil && t.links.pins > 0 {
		p.sleepAndUnlock(&p.watcher.pinned, nil)
		p.lockTake()
	}
}

// interruptLocked ends the context of t, if it is claimed or running, once the locks are released.
func (p *Pool) interruptLocked(t *task, why taskctx.Ending) {
	if t == nil || t.needsNoContext() || t.stage() != stageClaimed && t.stage() != stageRunning {
		return
	}
	c := t.runContext()
	p.watcher.whilePinnedLocked(t, func() { c.End(why, t.contextErr()) })
}
