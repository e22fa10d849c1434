package executorriver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

var errNilWork = invalid("work is nil; pass the function that works a job")

// Worker makes a River worker from a function. Give it the same function as the
// [Dispatcher], and register it with [river.AddWorker] on each machine that fetches
// jobs. The worker calls work directly: it is [Middleware] that puts it on a pool.
// If work is nil, each job fails with [executor.ErrInvalid].
func Worker[T river.JobArgs](work func(ctx context.Context, args T) error) river.Worker[T] {
	return river.WorkFunc(func(ctx context.Context, job *river.Job[T]) error {
		if work == nil {
			return errNilWork
		}
		return work(ctx, job.Args)
	})
}

// Inserter is the part of a [*river.Client] that a [Dispatcher] uses. The client
// need not be started, and may have been stopped.
type Inserter interface {
	Insert(ctx context.Context, args river.JobArgs, opts *river.InsertOpts) (*rivertype.JobInsertResult, error)
}

// Dispatcher runs jobs on a local executor while that has room, and inserts the
// rest into River. Make one with [NewDispatcher]. It is safe for concurrent use.
// It has nothing to close: the pool does not terminate before its inserts are done.
type Dispatcher[T river.JobArgs] struct {
	// Immutable.
	exec   executor.Executor
	client Inserter
	work   func(context.Context, T) error
	lost   func(context.Context, T, error)
	opts   []executor.TaskOption

	storage storageChecker
	wasted  atomic.Int64 // nanoseconds spent on failed inserts of jobs that shutdown dropped
}

// NewDispatcher returns a dispatcher for jobs whose arguments have the type T.
// Each job is run by work: either on e, or on any machine that has registered a
// [Worker] with the same function.
//
// lost is called with each job that Dispatch accepted but that was neither
// finished nor stored: its insert failed, or its local run returned
// [river.JobCancel]. The context has the values of the one given to Dispatch, and
// never ends. lost runs as a callback of the pool, so it must not wait for the pool
// to have room, become idle or terminate.
//
// A local task's name is the job's kind, and its tag is the arguments. Its priority
// comes from their InsertOpts, converted as in [Middleware]. opts apply to each
// local task and override these defaults. River's JobTimeout does not apply to a
// local run: use [executor.Timeout]. With [executor.MaxWait], a job that waits too
// long in the pool's queue moves to River.
func NewDispatcher[T river.JobArgs](
	e executor.Executor,
	client Inserter,
	work func(ctx context.Context, args T) error,
	lost func(ctx context.Context, args T, err error),
	opts ...executor.TaskOption,
) (*Dispatcher[T], error) {
	switch {
	case isNil(e):
		return nil, invalid("the executor is nil; make one with a constructor such as executor.New")
	case isNil(client):
		return nil, invalid("the client is nil; call river.NewClient first")
	case work == nil:
		return nil, errNilWork
	case lost == nil:
		return nil, invalid("lost is nil; pass a function that logs or saves a job that cannot be inserted")
	}
	return &Dispatcher[T]{exec: e, client: client, work: work, lost: lost, opts: slices.Clone(opts)}, nil
}

// Dispatch submits a job to the local executor. If that is full or shut down,
// Dispatch inserts the job into River instead and returns the insert's error. It
// also inserts a job whose InsertOpts make it scheduled, pending or unique.
//
// A nil error does not mean that the job is stored. Cancelling ctx after the call
// does not affect the job, but the job goes on reading the values of ctx. The caller
// must not change what args refers to afterwards. The work function gets a copy of
// args that has been through JSON, as it would on another machine.
//
// A local job is inserted later if its task is dropped, or if its run fails, panics
// or calls Goexit. After [river.JobSnooze] it is inserted with that delay. The
// goroutine that ran or dropped the task makes this insert, and gives it ten
// seconds. So ShutdownNow and Stop insert the queued jobs before they return, and
// Run on a task that ShutdownNow hands back only returns [executor.ErrNotRun].
//
// Two things are logged to [slog.Default] as warnings. One is the error of a failed
// local run. The other is a job that River would refuse to store, such as one with
// an invalid queue name. That job still runs, and each such fault is logged once for
// each kind of job.
func (d *Dispatcher[T]) Dispatch(ctx context.Context, args T) error {
	switch {
	case d == nil || d.work == nil:
		return invalid("the dispatcher is nil or a zero value; make one with NewDispatcher")
	case ctx == nil:
		return invalid("the context is nil; pass context.Background() if there is none")
	case isNil(args):
		return invalid("the arguments are a nil %T; pass a value", args)
	}
	data, decoded, err := throughJSON(args)
	if err != nil {
		return invalid("the arguments, a %T, do not survive JSON (%w); change their type or value", args, err)
	}
	var o river.InsertOpts
	if a, ok := any(args).(river.JobArgsWithInsertOpts); ok {
		o = a.InsertOpts()
	}
	if o.Pending || !o.ScheduledAt.IsZero() || !reflect.ValueOf(o.UniqueOpts).IsZero() {
		return d.insert(ctx, args, nil)
	}
	d.storage.check(ctx, d.client, args, o, data)

	task := &jobTask{exec: d.exec, work: func(ctx context.Context) error { return d.work(ctx, decoded) }}
	opts := task.options(args.Kind(), cmp.Or(o.Priority, river.PriorityDefault), args, d.opts)
	err = d.exec.ExecuteContext(ctx, task.run, append(opts, executor.Detached(), executor.OnDone(func(err error) {
		if err != nil {
			d.fallBack(context.WithoutCancel(ctx), args, task, err)
		}
	}))...)
	if errors.Is(err, executor.ErrFull) || errors.Is(err, executor.ErrShutdown) {
		return d.insert(ctx, args, nil)
	}
	return err
}

func (d *Dispatcher[T]) insert(ctx context.Context, args T, opts *river.InsertOpts) error {
	if _, err := d.client.Insert(ctx, args, opts); err != nil {
		return fmt.Errorf("executorriver: insert a job of kind %q: %w", args.Kind(), err)
	}
	return nil
}

// throughJSON returns v as River would store it, and as River would hand it to a worker.
func throughJSON[T any](v T) (data []byte, decoded T, err error) {
	data, err = json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	return data, decoded, err
}

// isNil also sees a nil pointer inside the interface.
func isNil(v any) bool {
	r := reflect.ValueOf(v)
	return v == nil || r.Kind() == reflect.Pointer && r.IsNil()
}

// invalid returns an ErrInvalid. The message names the value, then the remedy.
func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", executor.ErrInvalid, fmt.Errorf(format, args...))
}
