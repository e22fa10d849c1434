package executorriver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/riverqueue/river"
)

// insertTimeout limits an insert that is made after Dispatch has returned.
const insertTimeout = 10 * time.Second

var errStalled = fmt.Errorf("executorriver: insert not tried, since inserts have been failing for %v during shutdown: %w", insertTimeout, context.DeadlineExceeded)

// fallBack moves a job to River after its local task has ended with taskErr. If
// the job is not to be stored, or cannot be, it goes to lost.
func (d *Dispatcher[T]) fallBack(ctx context.Context, args T, task *jobTask, taskErr error) {
	// As in River, only an error that the job returned can snooze or cancel it.
	snoozed, isSnooze := errors.AsType[*river.JobSnoozeError](task.err)
	if !isSnooze && errors.Is(task.err, new(river.JobCancelError)) {
		d.lost(ctx, args, taskErr)
		return
	}
	var opts *river.InsertOpts
	if isSnooze && snoozed.Duration > 0 { // a job with any time at all waits for River's scheduler
		opts = &river.InsertOpts{ScheduledAt: time.Now().Add(snoozed.Duration)}
	}

	insert, evicted := d.insertWithTimeout, task.evicted(taskErr)
	if evicted {
		insert = d.insertEvicted
	}
	if err := insert(ctx, args, opts); err != nil {
		d.lost(ctx, args, errors.Join(err, taskErr))
	} else if task.err != nil && !isSnooze && !task.interrupted && !evicted {
		// The job's row starts with no errors, so this is the only record of this one.
		slog.WarnContext(ctx, "executorriver: a local run failed, and the job has moved to River", "kind", args.Kind(), "error", task.err)
	}
}

// insertEvicted inserts a job that shutdown has taken out of the queue.
//
// Shutdown drops the whole queue on one goroutine. If the database hangs, a
// timeout for each job would hold the process until it is killed, and then nobody
// would hear of the rest. Drivers, servers and proxies each have timeouts and
// errors of their own, so this goes by the time that failures have taken.
func (d *Dispatcher[T]) insertEvicted(ctx context.Context, args T, opts *river.InsertOpts) error {
	if time.Duration(d.wasted.Load()) >= insertTimeout {
		return errStalled
	}
	began := time.Now()
	err := d.insertWithTimeout(ctx, args, opts)
	if err != nil {
		d.wasted.Add(int64(time.Since(began)))
	}
	return err
}

func (d *Dispatcher[T]) insertWithTimeout(ctx context.Context, args T, opts *river.InsertOpts) error {
	ctx, cancel := context.WithTimeout(ctx, insertTimeout)
	defer cancel()
	return d.insert(ctx, args, opts)
}
