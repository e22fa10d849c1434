// Package forkjoin is a work-stealing pool for recursive, CPU-bound work that is
// too fine for a goroutine each.
//
// [Invoke] or [Pool.Execute] starts a call on a [Worker]. The call splits its work
// with [Join], [Fork], [For] and [Reduce]. Each worker keeps its forks in a deque
// of its own and runs the newest; a worker with nothing to do steals another's
// oldest. Forking takes no lock and never fails, and a forked task always runs,
// even after cancellation or shutdown: tasks that should stop early check
// [Worker.Context].
//
// # Joins
//
// A join runs the task that it waits for, if that has not started. Otherwise it
// runs other tasks that descend from that task or from the one that joins, and
// parks if there are none. So joins do not deadlock in a program that would
// finish if Fork simply called its function, whatever the parallelism. Tasks must
// not wait for each other by other means, and must not hold a lock across a join.
//
// # Failures
//
// A panic in a task, joined or not, fails the whole call with a
// [*executor.PanicError]. A join passes it on by panicking with that error;
// recovering there does not clear the call's failure. [runtime.Goexit] fails the
// call with [executor.ErrGoexit], and also ends the tasks that join the one that
// exited, or were running it while they waited. Of several failures a call reports
// the first. None costs the pool a worker or touches another call.
//
// Join, Fork, For and Reduce panic with [executor.ErrInvalid] if given a nil function.
package forkjoin
