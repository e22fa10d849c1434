package executor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/taskctx"
)

// TaskState is how far a future's task has come.
type TaskState int

const (
	// TaskQueued has been accepted and has not started.
	TaskQueued TaskState = iota
	// TaskRunning has started, and its future has not resolved. Under [Retry] it may be between attempts.
	TaskRunning
	// TaskDone ran, with or without success.
	TaskDone
	// TaskDropped never started, and never will.
	TaskDropped
)

// String returns the state's name without its prefix, such as "Queued".
func (s TaskState) String() string {
	return enumName("TaskState", int(s), "Queued", "Running", "Done", "Dropped")
}

// Future is the result of a task, once there is one. It always resolves,
// whatever drops or ends the task, and only after the task's body has returned.
type Future[T any] struct {
	value T // written by the task, before f resolves
	f     future
}

// Submit runs fn on e, and returns its future. ctx governs the wait for room, the
// time in the queue and the run. If Submit returns an error, fn never runs.
func Submit[T any](ctx context.Context, e Executor, fn func(context.Context) (T, error), opts ...TaskOption) (*Future[T], error) {
	f := new(Future[T])
	if err := submitTask(ctx, e, newValueTask(f, fn), opts); err != nil {
		return nil, err
	}
	return f, nil
}

// Resolved returns a future that is [TaskDone] from the start, with that result.
// It belongs to no pool, and is for caches and fakes.
func Resolved[T any](v T, err error) *Future[T] {
	f := &Future[T]{value: v}
	f.f.listener.Store(resolutionOf(err, true))
	return f
}

func (f *Future[T]) untyped() *future {
	if f == nil {
		return new(future)
	}
	return &f.f
}

// Get waits for the task and returns what it returned, a [*PanicError],
// [ErrGoexit], or an error that matches [ErrNotRun]. If ctx ends first, Get
// returns its error and leaves the task alone; a ready result wins over an ended ctx.
//
// Called with the context of a task on the same pool, Get runs the awaited task
// itself if that has not started. It then returns only when that task does, even if ctx has ended.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	if err := f.untyped().await(ctx, true); err != nil {
		var zero T
		return zero, err
	}
	return f.value, f.f.err()
}

// Done returns a channel that is closed when the future resolves. Unlike
// [Future.Get], a wait on it lends no worker.
func (f *Future[T]) Done() <-chan struct{} { return f.untyped().done() }

// Cancel reports true if it kept the task from starting: the future has then
// resolved with [ErrNotRun] and [context.Canceled]. Otherwise it cancels the
// task's context, if the task is running, and the future resolves when that
// returns. A task that is between attempts ends at once, and Cancel reports false.
func (f *Future[T]) Cancel() bool { return f.untyped().cancel() }

// State returns how far the task has come.
func (f *Future[T]) State() TaskState { return f.untyped().state() }

// valueTask is a task that returns a value, and the owner of it.
type valueTask[T any] struct {
	task
	fn     func(context.Context) (T, error)
	future *Future[T] // nil once resolved
}

// newValueTask returns the task of f. If fn is nil, so is its owner.
func newValueTask[T any](f *Future[T], fn func(context.Context) (T, error)) *task {
	v := &valueTask[T]{fn: fn, future: f}
	if fn != nil {
		v.owner = v
	}
	f.f.task.Store(&v.task)
	return &v.task
}

func (v *valueTask[T]) call(ctx context.Context) error {
	value, err := v.fn(ctx)
	if v.future != nil {
		v.future.value = value
	}
	return err
}

func (v *valueTask[T]) failed(*task, result) bool { return true }

func (v *valueTask[T]) finishLocked(t *task, r result) {
	f := v.future
	if v.future = nil; !t.handedBack() {
		v.fn = nil
	}
	f.f.resolveLocked(t.pool, r.err, t.hasRun())
}

// errorTask is valueTask for a function that returns only an error.
type errorTask struct {
	task
	fn     func(context.Context) error
	future *future // nil once resolved
}

func newErrorTask(f *future, fn func(context.Context) error) *task {
	e := &errorTask{fn: fn, future: f}
	if fn != nil {
		e.owner = e
	}
	f.task.Store(&e.task)
	return &e.task
}

func (e *errorTask) call(ctx context.Context) error { return e.fn(ctx) }
func (e *errorTask) failed(*task, result) bool      { return true }

func (e *errorTask) finishLocked(t *task, r result) {
	f := e.future
	if e.future = nil; !t.handedBack() {
		e.fn = nil
	}
	f.resolveLocked(t.pool, r.err, t.hasRun())
}

// future is a Future without its value. Once resolved it holds nothing of its task.
//
// Waiting for it. Most futures have one caller of Get, which puts its own listener
// in place with a compare-and-swap, and sleeps. Resolving swaps in the
// resolution, and signals the listener that it finds. A caller that gives up
// swaps its listener out again. Anyone else who wants to hear, a second caller
// too, replaces the listener for good with a shared one, which has a channel.
type future struct {
	task     atomic.Pointer[task] // changed under takeMu; nil once resolved
	listener atomic.Pointer[listener]
}

// listener is who waits for a future, or else its resolution.
type listener struct {
	state  TaskState    // immutable: TaskDone or TaskDropped for a resolution, and otherwise zero
	err    error        // immutable: a resolution's
	getter *park.Waiter // immutable: the goroutine to signal, if any
	shared bool         // immutable

	// The rest is for a shared listener.
	mu         sync.Mutex
	resolved   *listener            // guarded by mu: the resolution, once it is known
	done       chan struct{}        // guarded by mu; nil until somebody asks for it
	dependents list.List[dependent] // guarded by mu until resolved is set, and from then on the resolver's
}

// dependent is told when a future resolves.
type dependent struct {
	node    list.Node[dependent]
	handler interface {
		// resolvedLocked is called with the takeMu of p, the future's pool.
		resolvedLocked(p *Pool, err error)
	}
}

// getter is a goroutine's means of waiting, with a listener that signals it.
type getter struct {
	waiter   park.Waiter
	listener listener
}

func (p *Pool) newGetter() *getter {
	g, _ := p.getters.Get().(*getter)
	if g == nil {
		g = new(getter)
		g.waiter.Init()
		g.listener.getter = &g.waiter
	}
	return g
}

var (
	resolvedSucceeded = &listener{state: TaskDone}
	resolvedCanceled  = &listener{state: TaskDropped, err: errCanceled}

	errZeroFuture = invalid("the future is nil or a zero value; get one from Submit or Resolved")

	// resolvedChan is the Done channel of every future that has resolved. It is
	// closed outside any synctest bubble, which makes it safe to receive from in all.
	resolvedChan = func() chan struct{} {
		ch := make(chan struct{})
		close(ch)
		return ch
	}()
)

func resolutionOf(err error, ran bool) *listener {
	switch {
	case ran && err == nil:
		return resolvedSucceeded
	case ran:
		return &listener{state: TaskDone, err: err}
	case err == error(errCanceled): //nolint:errorlint // this very drop
		return resolvedCanceled
	}
	return &listener{state: TaskDropped, err: err}
}

func (l *listener) isResolution() bool { return l != nil && l.state != 0 }

// err returns the error of a future that has resolved.
func (f *future) err() error { return f.resolution().err }

// resolution returns nil if f has not resolved.
func (f *future) resolution() *listener {
	switch l := f.listener.Load(); {
	case l.isResolution():
		return l
	case l != nil && l.shared: // so that nothing lags behind the closing of its channel
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.resolved
	}
	return nil
}

func (f *future) resolved() bool { return f.resolution() != nil }

// isZero reports whether f is a zero value, which never resolves.
func (f *future) isZero() bool { return f.task.Load() == nil && !f.resolved() }

// resolveLocked publishes the result, and tells those who wait for it.
func (f *future) resolveLocked(p *Pool, err error, ran bool) {
	resolution := resolutionOf(err, ran)
	l := f.listener.Load()
	for (l == nil || !l.shared) && !f.listener.CompareAndSwap(l, resolution) {
		l = f.listener.Load()
	}
	if l != nil && l.shared {
		l.mu.Lock()
		if l.resolved = resolution; l.done != nil {
			close(l.done)
		}
		l.mu.Unlock()
		f.listener.Store(resolution)
		for d := l.dependents.Front(); d != nil; d = l.dependents.Front() {
			l.dependents.Remove(&d.node)
			d.handler.resolvedLocked(p, err)
		}
	}
	f.task.Store(nil)
	if l != nil && l.getter != nil {
		p.wakeLocked(l.getter)
	}
}

// lockShared returns f's shared listener, locked, or nil if f has resolved.
func (f *future) lockShared() *listener {
	for {
		l := f.listener.Load()
		switch {
		case l.isResolution():
			return nil
		case l != nil && l.shared:
			if l.mu.Lock(); l.resolved == nil {
				return l
			}
			l.mu.Unlock()
			return nil
		}
		shared := &listener{shared: true}
		if l != nil {
			shared.getter = l.getter
		}
		f.listener.CompareAndSwap(l, shared)
	}
}

// addDependent has d told when f resolves. It reports false if that has happened.
func (f *future) addDependent(d *dependent) bool {
	l := f.lockShared()
	if l != nil {
		l.dependents.Push(&d.node, d)
		l.mu.Unlock()
	}
	return l != nil
}

// removeDependent undoes addDependent, unless f has resolved.
func (f *future) removeDependent(d *dependent) {
	if l := f.lockShared(); l != nil {
		l.dependents.Remove(&d.node)
		l.mu.Unlock()
	}
}

func (f *future) done() <-chan struct{} {
	if f.task.Load() == nil {
		return resolvedChan
	}
	l := f.lockShared()
	if l == nil {
		return resolvedChan
	}
	defer l.mu.Unlock()
	if l.done == nil {
		l.done = make(chan struct{})
	}
	return l.done
}

// await returns nil once f has resolved. If mayGiveUp is set, it returns ctx's error if that ends first.
func (f *future) await(ctx context.Context, mayGiveUp bool) error {
	if ctx == nil {
		return errNilContext
	}
	for helped := false; !f.resolved(); helped = true {
		t := f.task.Load()
		if t == nil {
			if f.isZero() {
				return errZeroFuture
			}
			break
		}
		if mayGiveUp {
			if err := ctx.Err(); err != nil && !f.resolved() {
				return err
			}
		}
		if !helped && t.mayBeHelped(ctx) {
			helpFuture(ctx, mayGiveUp, f, t.pool)
			continue
		}
		var done <-chan struct{}
		if mayGiveUp {
			done = ctx.Done()
		}
		f.sleep(t.pool, done)
	}
	return nil
}

// sleep returns when f has resolved or done is closed.
func (f *future) sleep(p *Pool, done <-chan struct{}) {
	g := p.newGetter()
	if !f.listener.CompareAndSwap(nil, &g.listener) {
		p.getters.Put(g)
		select {
		case <-f.done():
		case <-done:
		}
		return
	}
	// If the listener cannot be taken back, a signal will come some day, so g is not reused.
	if g.waiter.Sleep(done, nil, park.Forever) || f.listener.CompareAndSwap(&g.listener, nil) {
		p.getters.Put(g)
	}
}

// lockTask returns f's task with its pool's takeMu held, or nil if f has resolved.
func (f *future) lockTask() *task {
	t := f.task.Load()
	if t == nil {
		return nil
	}
	p := t.pool
	p.lockTake()
	if t = f.task.Load(); t == nil {
		p.unlock()
	}
	return t
}

func (f *future) cancel() (keptFromStarting bool) {
	t := f.lockTask()
	if t == nil {
		return false
	}
	p := t.pool
	defer p.unlock()
	if t.x != nil {
		t.x.canceled = true
	}
	if t.stage() != stageWaiting {
		p.interruptLocked(t, taskctx.ByCancel)
		return false
	}
	if t.x != nil || len(p.hooks) > 0 || t.links != nil || t.watch.in != nil && t.watch.in.private {
		p.dropLocked(t, errCanceled)
		return !t.hasRun()
	}
	// There is nobody to call back, so there is no need to unlock before finishing.
	if p.queue.removalMattersLocked() {
		p.lockPut()
	}
	p.queue.removeLocked(t)
	p.watcher.forgetLocked(t)
	p.finishLocked(t, dropResult(errCanceled))
	return true
}

func (f *future) state() TaskState {
	t := f.task.Load()
	switch resolution := f.resolution(); {
	case resolution != nil:
		return resolution.state
	case t == nil:
		return TaskDropped
	case t.hasRun():
		return TaskRunning
	}
	return TaskQueued
}
