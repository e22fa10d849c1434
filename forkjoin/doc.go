// Package forkjoin is a work-stealing pool for recursive, CPU-bound work that is
// too fine for a goroutine each. For work that blocks, use [executor.Pool].
//
// [Invoke] or [Pool.Execute] starts a call: a function, with all the tasks that it
// forks. The function gets a [Worker], and splits its work with [Join], [Fork],
// [For] and [Reduce]. Each worker keeps its forks in a deque of its own and runs
// the newest; a worker with nothing to do steals another's oldest.
//
// Forking never fails, and a forked task always runs, even after cancellation or
// shutdown. Tasks that should stop early check [Worker.Context]. A fork costs tens
// of function calls, so go serial below a cut-off. Close a pool to end its workers.
//
// # Joins
//
// A join runs the task that it waits for, if that has not started. Otherwise it
// helps: it runs tasks that were forked, directly or not, by the awaited task or
// by the one that joins. If there are none, it sleeps. So joins do not deadlock in
// a program that would finish if Fork simply called its function, whatever the
// parallelism. Tasks must not wait for each other by other means, and must not
// hold a lock across a join.
//
// # Failures
//
// A panic in a task, joined or not, fails the whole call with a
// [*executor.PanicError]. A join passes it on by panicking with that error;
// recovering there does not clear the call's failure. [runtime.Goexit] fails the
// call with [executor.ErrGoexit], and also ends the tasks that join the one that
// exited, or were running it while they waited. A call reports only its first
// failure. No failure costs the pool a worker or affects another call.
//
// Join, Fork, For and Reduce have no error to return, so they panic with
// [executor.ErrInvalid] if given a nil function or a Worker that is running no task.
package forkjoin
