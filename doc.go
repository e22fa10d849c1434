// Package executor runs tasks on bounded pools of goroutines, and accounts for every one.
//
// Make a [Pool] with [New], [NewFixed], [NewSingle], [NewCached] or
// [NewAdaptive]. Give it a function with [Pool.Execute] or
// [Pool.ExecuteContext], or get a typed [Future] with [Submit]. End it with
// [Pool.Close], which finishes the accepted tasks, or with [Pool.Stop], which
// takes a deadline. A pool that is never closed keeps its core workers.
//
//   - [Group], [InvokeAll], [InvokeAny] and [Map] run batches of tasks.
//   - [Limited] caps one kind of work inside a shared pool. [Keyed] does so for
//     each key, and can keep a key's tasks in order. Both take a [Rate].
//   - [Retry], [DependsOn] and [Then] let a task wait without a worker.
//   - [ScheduledPool] runs tasks after a delay, periodically or on a [Calendar].
//
// In the same module, package pipeline connects the stages of a stream, package
// forkjoin runs recursive work, and package inspect shows what a pool is
// running. The modules under contrib add Prometheus, OpenTelemetry, and durable
// jobs through River.
//
// # When to use a pool
//
// Goroutines are cheap, so a pool is for what they lack: a limit that many
// callers share, a bounded queue, an order, and a clean stop. To make a few
// calls at once and wait for them, the go statement or errgroup is simpler.
// They are also safer for functions that must all run at the same time, such as
// stages joined by channels, which hang on a pool with too few workers.
//
// On a warm pool without hooks, [Pool.Execute] allocates nothing and costs a
// fraction of a microsecond. [Submit] with [Future.Get] allocates twice. A
// cancellable context, a key or a hook each adds to that, up to a few
// microseconds in all. If your work is shorter, give each task several items.
//
// # Guarantees
//
// A submit that returns an error never runs the task. One that returns nil
// gives the task exactly one outcome: it runs once (once for each attempt, under
// [Retry]), or it is dropped with an error that matches [ErrNotRun] and the
// reason. Every future resolves. No failure is silent: it reaches a future, a
// batch, an [OnDone] function, the caller of [Pool.ShutdownNow], or the error
// handler.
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
// A task may submit tasks and wait for them on a pool of any size, as long as
// it passes on the context that it was given. Such a call is nested: its context
// is, or derives from, that of a task still running on the same pool.
//
// A nested submit never waits for room. Under [Block], and in a batch, it is
// accepted beyond the capacity. Other policies apply as usual, so under [Abort]
// it may get [ErrFull]. [Pool.Execute] takes no context and is never nested.
//
// A nested wait runs the awaited task itself if that has not started, so it may
// return after its own deadline. Keys are like locks: tasks that wait on each
// other's keys can deadlock.
//
// # Terms
//
// A task that is refused was never accepted, and one that is dropped was
// accepted and never started. A bulkhead is a [Limited], or one key of a
// [Keyed]. It has a number of slots, each of which lets one task into the pool,
// and a line in which other tasks wait for a slot. A task is held while it waits
// in a line, for its next attempt or for a dependency. A nested wait lends its
// worker to the task that it runs.
package executor
