package executor

import (
	"context"
	"slices"
	"time"

	"github.com/executor/executor/internal/guard"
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
	// Under [Retry], it and AfterExecute run for each attempt.
	BeforeExecute func(context.Context, Task) context.Context
	// AfterExecute runs after each attempt of a task, before its future resolves. A
	// task that ends between attempts calls no further hook.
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
	guard.Each(p.hooks, func(h *Hooks) { p.guard(t, func() { call(h) }) })
}

func (p *Pool) callOnDone(t *task, onDone []func(error), err error) {
	guard.Each(onDone, func(fn func(error)) { p.guard(t, func() { fn(err) }) })
}

func (p *Pool) hasWorkerStart() bool {
	return slices.ContainsFunc(p.hooks, func(h *Hooks) bool { return h.WorkerStart != nil })
}

func callIfSet(fn func()) {
	if fn != nil {
		fn()
	}
}

// guard runs a callback, and tells the error handler if it panics or calls Goexit. t may be nil.
func (p *Pool) guard(t *task, callback func()) {
	err := ErrGoexit
	defer func() {
		if err != nil {
			p.alertError(t, err)
		}
	}()
	if caught := guard.Catch(callback); caught != nil {
		err = panicError(caught)
	} else {
		err = nil
	}
}

// alertError calls the error handler for a fault that is not a task's result. t may be nil.
func (p *Pool) alertError(t *task, err error) { p.alert(t, result{err: err, outcome: panicked}) }

// alert calls the error handler. If that fails in turn, both errors are logged. t may be nil.
func (p *Pool) alert(t *task, r result) {
	h := t.handle()
	if p.errorHandler == nil {
		p.logResult(h, r)
		return
	}
	failure := ErrGoexit
	defer func() {
		if failure != nil {
			p.logError(h, r.err)
			p.logError(h, failure)
		}
	}()
	if caught := guard.Catch(func() { p.errorHandler(h, r.err) }); caught != nil {
		failure = panicError(caught)
	} else {
		failure = nil
	}
}
