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
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

// insertTimeout bounds an insert that has no caller left to bound it.
const insertTimeout = 10 * time.Second

var (
	errNilWork = invalid("work is nil; pass the function that works a job")
	errStalled = fmt.Errorf("executorriver: insert not tried, since an earlier one timed out during shutdown: %w", context.DeadlineExceeded)
)

// Worker returns the River worker for the jobs that a [Dispatcher] with the same
// work function inserts. Register it with [river.AddWorker] on each machine that
// pulls. It calls work directly: [Middleware] is what puts it on a pool. If work
// is nil, each job fails with [executor.ErrInvalid].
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

// Dispatcher runs jobs of one kind on a local executor while that has room, and
// inserts the rest into River. Make one with [NewDispatcher]. It is safe for
// concurrent use, and has nothing to close: the pool's termination waits for its inserts.
type Dispatcher[T river.JobArgs] struct {
	// Immutable.
	exec   executor.Executor
	client Inserter
	work   func(context.Context, T) error
	lost   func(context.Context, T, error)
	opts   []executor.TaskOption

	stalled atomic.Bool // the insert of a job that shutdown dropped has timed out
}

// NewDispatcher returns a dispatcher whose jobs are worked by work: on e, or on
// any machine that has registered a [Worker] with the same function.
//
// lost gets each job that Dispatch accepted and that ends neither done nor in
// River: its insert failed, or its local run returned [river.JobCancel]. The
// context has the values of the one given to Dispatch, and never ends. lost is a
// callback of the pool, so it must not wait for room, idleness or termination.
//
// A local task is named after the job's kind, its tag is the arguments, and its
// priority follows their InsertOpts as in [Middleware]. opts apply to each local
// task and override these. River's JobTimeout does not reach a local run: use
// [executor.Timeout]. With [executor.MaxWait], a job that waits too long moves to River.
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

// Dispatch gives a job to the local executor. If that is full or shut down,
// whatever its policy, Dispatch inserts the job into River and returns the insert's
// error. It also inserts a job whose InsertOpts make it scheduled, pending or
// unique. ctx bounds only the call: the job outlives it. The caller must not
// change what args refers to afterwards.
//
// A local job is inserted later if its task is dropped, or if its run fails,
// panics or calls Goexit; after [river.JobSnooze] it is inserted with that delay.
// Such an insert takes up to ten seconds of the goroutine that ran or dropped the
// task, which may be in ShutdownNow or Stop. Run on a handed-back task returns
// [executor.ErrNotRun].
//
// The work function gets a copy of args that has been through JSON, as it would
// on another machine.
func (d *Dispatcher[T]) Dispatch(ctx context.Context, args T) error {
	switch {
	case d == nil || d.work == nil:
		return invalid("the dispatcher is nil or a zero value; make one with NewDispatcher")
	case ctx == nil:
		return invalid("the context is nil; pass context.Background() if there is none")
	case isNil(args):
		return invalid("the arguments are a nil %T; pass a value", args)
	}
	decoded, err := throughJSON(args)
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

	fn, opts := jobTask(args.Kind(), cmp.Or(o.Priority, river.PriorityDefault), args,
		func(ctx context.Context) error { return d.work(ctx, decoded) }, d.opts)
	err = d.exec.ExecuteContext(ctx, fn, append(opts, executor.Detached(), executor.OnDone(func(err error) {
		if err != nil {
			d.fallBack(context.WithoutCancel(ctx), args, err)
		}
	}))...)
	if errors.Is(err, executor.ErrFull) || errors.Is(err, executor.ErrShutdown) {
		return d.insert(ctx, args, nil)
	}
	return err
}

// fallBack finds a place for a job whose local task ended with failure.
func (d *Dispatcher[T]) fallBack(ctx context.Context, args T, failure error) {
	var opts *river.InsertOpts
	if _, ok := failure.(*executor.PanicError); !ok { //nolint:errorlint // River reads no verdict from a panic's value
		if s, ok := errors.AsType[*river.JobSnoozeError](failure); ok {
			opts = &river.InsertOpts{ScheduledAt: time.Now().Add(s.Duration)}
		} else if errors.Is(failure, new(river.JobCancelError)) {
			d.lost(ctx, args, failure)
			return
		}
	}

	// Shutdown drops the whole queue on one goroutine. If the database hangs, a
	// timeout for each job would hold the process until it is killed, and then
	// nobody would hear of the rest.
	evicted := errors.Is(failure, executor.ErrNotRun) && errors.Is(failure, executor.ErrShutdown)
	err := errStalled
	if !evicted || !d.stalled.Load() {
		bounded, cancel := context.WithTimeout(ctx, insertTimeout)
		defer cancel()
		if err = d.insert(bounded, args, opts); err == nil {
			return
		}
		if evicted && bounded.Err() != nil {
			d.stalled.Store(true)
		}
	}
	d.lost(ctx, args, errors.Join(err, failure))
}

func (d *Dispatcher[T]) insert(ctx context.Context, args T, opts *river.InsertOpts) error {
	if _, err := d.client.Insert(ctx, args, opts); err != nil {
		return fmt.Errorf("executorriver: insert a job of kind %q: %w", args.Kind(), err)
	}
	return nil
}

// throughJSON returns v as River would hand it to a worker.
func throughJSON[T any](v T) (decoded T, err error) {
	data, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	return decoded, err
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
