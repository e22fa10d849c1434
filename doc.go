// Package executor runs tasks on bounded pools of goroutines, and never loses one.
//
// A [Pool] has core and maximum sizes, a [Queue] and a [RejectPolicy]. Give it a
// function with [Pool.Execute], or get a typed [Future] with [Submit]. A
// [ScheduledPool] runs tasks after a delay, at a rate or on a [Calendar].
// [Group], [InvokeAll], [InvokeAny] and [Map] run batches; [Limited] and [Keyed]
// are bulkheads inside a shared pool, and keep the tasks of one key in order.
//
// # Guarantees
//
// A submit that returns an error never runs the task. One that returns nil
// gives the task exactly one outcome: it runs once, or it is dropped with an
// error that matches [ErrNotRun] and the reason. Every future resolves. No
// failure is silent: it reaches a future, a batch, an [OnDone] function, the
// caller of [Pool.ShutdownNow], or the error handler.
//
// A submit happens before its task starts, and the task's end happens before
// its future resolves and before the pool terminates. Every method is safe for
// concurrent use. Tasks, hooks and handlers may call the pool, but a callback
// holds its goroutine, so it must not wait for room, idleness or termination.
//
// # Contexts
//
// The submitter's context governs the whole task: the wait for room, the time
// in the queue and the run. The task's own context also ends when the task
// returns, so work that must outlive its submitter needs [Detached].
//
// # Nested work
//
// A call is nested when its context is, or derives from, that of a task still
// running on the same pool. A nested submit never waits for room, and a nested
// wait runs the awaited task on the waiter's worker if it has not started. So
// tasks may add tasks and wait for them on a pool of any size, as long as each
// passes on the context that it was given.
package executor
