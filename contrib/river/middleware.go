package executorriver

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

// snooze is above zero, or a full machine would fetch the job straight back, and
// below the five seconds past which River leaves a job to its leader's scheduler.
const snooze = 250 * time.Millisecond

// Middleware returns a River worker middleware that runs each job as a task on e,
// and returns only when the job's body has. Put it in the client's Config.Plugins,
// or return it from a worker's Middleware method to choose an executor by job.
//
// The task is named after the job's kind, and its tag is the [*rivertype.JobRow].
// River's priorities 1 to 4 become 0 to -3. Whatever the pool's policy, a job does
// not wait for room. opts apply to each task and override all of this; if they or
// e are invalid, each job fails with [executor.ErrInvalid].
//
// A job that e refuses or drops, or that gives up because ShutdownNow cancelled
// it, is snoozed for a quarter of a second: it spends no attempt, and any machine
// can take it. Run on its handed-back task returns [executor.ErrNotRun].
//
// A panic goes to the pool's error handler with its stack, and is then raised
// again for River with the same value. Goexit fails the job with [executor.ErrGoexit].
func Middleware(e executor.Executor, opts ...executor.TaskOption) river.WorkerMiddlewareFunc {
	opts = slices.Clone(opts)
	return func(ctx context.Context, job *rivertype.JobRow, work func(context.Context) error) error {
		// The task's error cannot tell these apart from what work returns, which
		// may be the drop or the panic of some other task.
		var returned, interrupted bool
		fn, opts := jobTask(job.Kind, job.Priority, job, func(ctx context.Context) error {
			err := work(ctx)
			returned, interrupted = true, gaveUpAtShutdown(ctx, err)
			return err
		}, opts)

		f, err := executor.Submit(ctx, e, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx) }, opts...)
		if errors.Is(err, executor.ErrInvalid) {
			return err
		} else if err != nil {
			return river.JobSnooze(snooze)
		}

		// The end of ctx drops the task or cancels its context; the wait outlasts both.
		_, err = f.Get(context.WithoutCancel(ctx))
		if interrupted || f.State() == executor.TaskDropped {
			return river.JobSnooze(snooze) // River still cancels a job that was cancelled remotely
		}
		if p, ok := errors.AsType[*executor.PanicError](err); ok && !returned {
			panic(p.Value)
		}
		return err
	}
}

// gaveUpAtShutdown reports whether err is a task's answer to ShutdownNow. River
// applies the same test to its own stop.
func gaveUpAtShutdown(ctx context.Context, err error) bool {
	return (errors.Is(err, context.Canceled) || errors.Is(err, executor.ErrShutdown)) &&
		errors.Is(context.Cause(ctx), executor.ErrShutdown)
}
