package executorriver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/riverqueue/river"

	"github.com/executor/executor"
)

var errHandedOver = fmt.Errorf("%w: the job was handed over to River when its task was dropped", executor.ErrNotRun)

// jobTask is one job as a task of the pool. It remembers what the job returned,
// because the task's error does not tell the pool's doing from the job's: a job
// may return the drop or the panic of some other task.
//
// The fields need no lock. The pool orders the runs of a task, then its OnDone,
// then whatever waits for it.
type jobTask struct {
	exec executor.Executor
	work func(context.Context) error

	err         error // what the latest run returned; nil if it did not return
	interrupted bool  // err is the job's answer to ShutdownNow
	ended       bool  // the task has finished or was dropped
}

// options returns the options of the task. Those in extra come last, so they win.
//
// The task never meets the pool's policy. Block would keep the job from idle
// machines, CallerRuns would break the pool's limit, and DiscardOldest would lose
// a local task to make room for a job that River can hold.
func (t *jobTask) options(kind string, priority int, tag any, extra []executor.TaskOption) []executor.TaskOption {
	return slices.Concat([]executor.TaskOption{
		executor.Named(kind),
		executor.Tag(tag),
		executor.Priority(river.PriorityDefault - priority), // River's 1 to 4 are 0 to -3
		executor.OnFull(executor.Abort),
		executor.OnDone(func(error) { t.ended = true }),
	}, extra)
}

// run is the task's function.
func (t *jobTask) run(ctx context.Context) error {
	// A task that ShutdownNow hands back has already sent its job to River, so
	// Task.Run must not work it too.
	if t.ended {
		return errHandedOver
	}
	t.err, t.interrupted = nil, false // under executor.Retry, this is not the first run
	t.err = t.work(ctx)
	t.interrupted = t.gaveUpAtShutdown(ctx)
	return t.err
}

// ownPanic returns the panic that ended the task with taskErr, or nil if none did.
func (t *jobTask) ownPanic(taskErr error) *executor.PanicError {
	p, ok := errors.AsType[*executor.PanicError](taskErr)
	if !ok || errors.Is(taskErr, executor.ErrNotRun) || errors.Is(t.err, p) {
		return nil
	}
	return p
}

// evicted reports whether shutdown ended the task with taskErr while it waited
// to run: for the first time, or for a retry.
func (t *jobTask) evicted(taskErr error) bool {
	return errors.Is(taskErr, executor.ErrShutdown) && !errors.Is(t.err, executor.ErrShutdown) && t.ownPanic(taskErr) == nil
}

// gaveUpAtShutdown reports whether t.err is the job's answer to ShutdownNow. River
// applies a similar test to its own stop.
func (t *jobTask) gaveUpAtShutdown(ctx context.Context) bool {
	if !errors.Is(t.err, context.Canceled) && !errors.Is(t.err, executor.ErrShutdown) {
		return false
	}
	// ShutdownNow cancels the running tasks in turn, so a job can have a submit
	// refused, or see another task cancelled, just before its own context ends.
	if p, ok := t.exec.(interface{ State() executor.State }); ok && p.State() == executor.StateStop {
		return true
	}
	return errors.Is(context.Cause(ctx), executor.ErrShutdown)
}
