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

// Middleware returns a River worker middleware that runs each job as a task on e
// and waits for it to finish. Put it in the client's Config.Plugins to cover every
// job, or return it from a worker's Middleware method to cover one kind of job.
//
// The task's name is the job's kind, and its tag is the [*rivertype.JobRow].
// River's priorities 1 to 4 become the task priorities 0 to -3. The task does not
// wait for room, whatever the pool's rejection policy. opts apply to each task and
// override these defaults. If opts or e are invalid, each job fails with
// [executor.ErrInvalid].
//
// A job that cannot run here is snoozed: River takes it back without counting an
// attempt, and any machine can fetch it a quarter of a second later. That happens
// if e refuses or drops the task, if e is a paused pool, or if the job gives up
// because ShutdownNow cancelled its context. A task that ShutdownNow hands back has
// already been snoozed, so its Run only returns [executor.ErrNotRun].
//
// A failed [river.ResumableStep] fails the task, as if the job had returned its
// error. A panic goes to the pool's error handler with its stack, and is then raised
// again for River with the same value. Goexit fails the job with [executor.ErrGoexit].
func Middleware(e executor.Executor, opts ...executor.TaskOption) river.WorkerMiddlewareFunc {
	opts = slices.Clone(opts)
	return func(ctx context.Context, job *rivertype.JobRow, work func(context.Context) error) error {
		if isPaused(e) {
			return river.JobSnooze(snooze)
		}
		task := &jobTask{exec: e, work: func(ctx context.Context) error {
			if err := work(ctx); err != nil {
				return err
			}
			return stepError(ctx)
		}}
		f, err := executor.Submit(ctx, e,
			func(ctx context.Context) (struct{}, error) { return struct{}{}, task.run(ctx) },
			task.options(job.Kind, job.Priority, job, opts)...)
		if errors.Is(err, executor.ErrInvalid) {
			return err
		} else if err != nil {
			return river.JobSnooze(snooze)
		}

		// The end of ctx drops the task or cancels its context; the wait outlasts both.
		_, err = f.Get(context.WithoutCancel(ctx))
		if f.State() == executor.TaskDropped || task.interrupted || task.evicted(err) {
			return river.JobSnooze(snooze) // River still cancels a job that was cancelled remotely
		}
		if p := task.ownPanic(err); p != nil {
			panic(p.Value)
		}
		if errors.Is(task.err, executor.ErrNotRun) {
			return task.err // the pool wraps this one, but River should get the job's own error
		}
		return err
	}
}

// isPaused reports whether e is a paused pool. A bulkhead or a key does not say whether its pool is.
func isPaused(e executor.Executor) bool {
	p, ok := e.(interface{ Paused() bool })
	return ok && !isNil(p) && p.Paused()
}
