package executor

import "context"

// TaskState is how far a future's task has come.
type TaskState int

const (
	// TaskQueued has been accepted and has not started.
	TaskQueued TaskState = iota
	// TaskRunning has started, and its future has not resolved.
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
	value T // the task's owner's until it is resolved
	t     task
}

// Submit runs fn on e, and returns its future. ctx governs the wait for room, the
// time in the queue and the run. If Submit returns an error, fn never runs.
func Submit[T any](ctx context.Context, e Executor, fn func(context.Context) (T, error), opts ...TaskOption) (*Future[T], error) {
	f := new(valueTask[T]).init(fn)
	if err := submitTask(ctx, e, &f.f.t, opts); err != nil {
		return nil, err
	}
	return &f.f, nil
}

// valueTask is a function that returns a value, in one allocation with its
// future. A ScheduledFuture is only a Future inside, so this serves for both.
type valueTask[T any] struct {
	fn     func(context.Context) (T, error)
	future ScheduledFuture[T]
}

func (v *valueTask[T]) init(fn func(context.Context) (T, error)) *ScheduledFuture[T] {
	if t := &v.future.f.t; fn != nil {
		v.fn, t.body, t.awaited = fn, v, true
	}
	return &v.future
}

func (v *valueTask[T]) run(ctx context.Context, keep bool) error {
	value, err := v.fn(ctx)
	if keep {
		v.future.f.value = value
	}
	return err
}

func (v *valueTask[T]) forget() body {
	v.fn = nil
	return nil
}

// Get waits for the task and returns what it returned, a [*PanicError],
// [ErrGoexit], or an error that matches [ErrNotRun]. If ctx ends first, Get
// returns its error and leaves the task alone; a ready result wins over an ended ctx.
//
// Called with the context of a task on the same pool, Get runs the awaited task
// itself if that has not started, and then returns no sooner than it does.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	var zero T
	if ctx == nil {
		return zero, errNilContext
	}
	for t := &f.t; !t.resolved.Load(); t.pool.await(ctx, ctx.Done(), t) {
		if err := ctx.Err(); err != nil && !t.resolved.Load() {
			return zero, err
		}
	}
	return f.value, f.t.err
}

// resolvedChan is the Done channel of every future that has resolved. It is
// closed outside any synctest bubble, which makes it safe to receive from in all.
var resolvedChan = func() chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()

// Done returns a channel that is closed when the future resolves. Unlike
// [Future.Get], a wait on it lends no worker.
func (f *Future[T]) Done() <-chan struct{} { return f.t.done() }

func (t *task) done() <-chan struct{} {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	if t.resolved.Load() {
		return resolvedChan
	}
	for w := range t.waiters.All() {
		if w.closes {
			return w.ch
		}
	}
	w := &waiter{ch: make(chan struct{}), closes: true}
	w.join(&t.waiters)
	return w.ch
}

// Cancel reports true if it kept the task from starting: the future has then
// resolved with [ErrNotRun] and [context.Canceled]. Otherwise it cancels the
// task's context, if the task is running, and the future resolves when that returns.
func (f *Future[T]) Cancel() bool { return f.t.cancel() }

func (t *task) cancel() bool {
	p := t.pool
	p.lock()
	if s := t.seriesOf(); s != nil {
		s.canceled = true
	}
	t = t.current()
	if t.stage == waiting {
		p.drop(t, errCanceled)
		return true
	}
	interrupt := t.interrupter(byCancel)
	p.unlock()
	interrupt()
	return false
}

// State returns how far the task has come.
func (f *Future[T]) State() TaskState { return f.t.state() }

func (t *task) state() TaskState {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	resolved, ran := t.resolved.Load(), t.current().stage == started
	switch {
	case resolved && ran:
		return TaskDone
	case resolved:
		return TaskDropped
	case ran:
		return TaskRunning
	}
	return TaskQueued
}

// current returns the task that a future stands for now: its own, or the run of its series. It needs mu.
func (t *task) current() *task {
	if s := t.seriesOf(); s != nil && s.run != nil {
		return s.run
	}
	return t
}

func (t *task) reached() bool       { return t.resolved.Load() }
func (t *task) waitList() *waitList { return &t.waiters }

func (t *task) unstarted() *task {
	if t = t.current(); t.stage == waiting {
		return t
	}
	return nil
}
