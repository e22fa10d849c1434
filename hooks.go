package executor

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Hooks are callbacks around workers and tasks; see [WithHooks]. Any may be nil.
// They run under no lock, so they may call the pool, but they must not wait for
// room, idleness or termination. A panic in BeforeExecute fails the task; in any
// other hook it goes to the error handler and changes nothing.
type Hooks struct {
	// WorkerStart and WorkerExit run on the worker's goroutine. When a task calls
	// Goexit, they run for the goroutine that ends and for the one that replaces it.
	WorkerStart, WorkerExit func()
	// BeforeExecute runs before the task, which runs with the context that it returns.
	BeforeExecute func(context.Context, Task) context.Context
	// AfterExecute runs once for each task that started, before its future resolves.
	// It gets the context that the task ran with, which has ended by then.
	AfterExecute func(context.Context, Task, Outcome)
	// Dropped runs once for each accepted task that never started, before its future resolves.
	// Tasks that are dropped together take turns, so it must not wait for another's future.
	Dropped func(Task, error)
	// Terminated runs once, in StateTidying.
	Terminated func()
}

// Outcome is how a task that started has ended.
type Outcome struct {
	// Err is what the task returned, a *PanicError, or ErrGoexit.
	Err error
	// Waited is the time from the submit, or from the due time, to the start. Ran is the time from there to the end.
	Waited, Ran time.Duration
}

// callHooks guards a call for each set of hooks, in the order given. t may be nil.
func (p *Pool) callHooks(t *task, call func(*Hooks)) {
	each(p.hooks, func(h *Hooks) { p.guard(t, func() { call(h) }) })
}

func (p *Pool) callOnDone(t *task) {
	each(t.x.onDone, func(fn func(error)) { p.guard(t, func() { fn(t.err) }) })
}

// guard runs a callback, and tells the error handler if it panics or calls Goexit. t may be nil.
func (p *Pool) guard(t *task, callback func()) {
	err := ErrGoexit
	defer func() {
		if err != nil {
			p.alert(t, err)
		}
	}()
	err = catch(callback)
}

// alert calls the error handler. If that fails in turn, both errors are logged. t may be nil.
func (p *Pool) alert(t *task, err error) {
	h := t.handle()
	if p.errorHandler == nil {
		if !t.discardedWith(err) {
			p.log(h, err)
		}
		return
	}
	failure := ErrGoexit
	defer func() {
		if failure != nil {
			p.log(h, err)
			p.log(h, failure)
		}
	}()
	failure = catch(func() { p.errorHandler(h, err) })
}

// discardedWith reports whether err is that of a policy's dropping t itself, which is not worth a line in the log.
func (t *task) discardedWith(err error) bool {
	return t != nil && t.stage == doomed && err == error(errDiscarded) //nolint:errorlint // this very error
}

// log is the default error handler.
func (p *Pool) log(t Task, err error) {
	_ = catch(func() { // the error's methods and the logger are user code too, and there is nobody left to tell
		attrs := []slog.Attr{slog.String("pool", p.name), slog.String("task", t.Name()), slog.Any("error", err)}
		if pe, ok := errors.AsType[*PanicError](err); ok {
			attrs = append(attrs, slog.String("stack", string(pe.Stack)))
		}
		slog.Default().LogAttrs(t.Context(), slog.LevelError, "executor: task failed", attrs...)
	})
}
