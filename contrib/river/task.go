package executorriver

import (
	"context"
	"fmt"
	"slices"

	"github.com/riverqueue/river"

	"github.com/executor/executor"
)

var errHandedOver = fmt.Errorf("%w: the job was handed over to River when its task was dropped", executor.ErrNotRun)

// jobTask returns the function and the options of a job's task. Those in extra
// come last, so they win.
//
// The task never meets the pool's policy. Block would keep the job from idle
// machines, CallerRuns would break the pool's limit, and DiscardOldest would lose
// a local task to make room for a job that River can hold.
func jobTask(kind string, priority int, tag any, body func(context.Context) error, extra []executor.TaskOption) (func(context.Context) error, []executor.TaskOption) {
	// A task that ShutdownNow hands back has already sent its job to River, so
	// Task.Run must not work it too. OnDone happens before any such Run.
	ended := false
	fn := func(ctx context.Context) error {
		if ended {
			return errHandedOver
		}
		return body(ctx)
	}
	return fn, slices.Concat([]executor.TaskOption{
		executor.Named(kind),
		executor.Tag(tag),
		executor.Priority(river.PriorityDefault - priority), // River's 1 to 4 are 0 to -3
		executor.OnFull(executor.Abort),
		executor.OnDone(func(error) { ended = true }),
	}, extra)
}
