package pooltest

import (
	"context"
	"errors"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

var ErrTask = errors.New("the task failed")

var ErrFirst, ErrSecond = errors.New("first failure"), errors.New("second failure")

// Noop is a task that succeeds.
func Noop(context.Context) error { return nil }

// Forbidden returns a task that fails the test if it runs.
func Forbidden(t testing.TB) func(context.Context) error {
	return func(context.Context) error {
		t.Error("a task ran that must not")
		return nil
	}
}

// CauseOfEnd is a task that waits for its context to end, and returns the cause.
func CauseOfEnd(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

// Adding returns a task that adds v to r.
func Adding[T any](r *Recorder[T], v T) func(context.Context) error {
	return func(context.Context) error {
		r.Add(v)
		return nil
	}
}

// Taking is a task that takes d, unless its context ends first.
func Taking(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Failing returns a task that returns err.
func Failing(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// Accepted submits fn under Background, and requires that e accepts it.
func Accepted(t testing.TB, e executor.Executor, fn func(context.Context) error, opts ...executor.TaskOption) *executor.Future[struct{}] {
	t.Helper()
	f, err := e.Submit(context.Background(), fn, opts...)
	require.NoError(t, err)
	return f
}

// Granted is the future of a submit that must be accepted.
func Granted[F any](f F, err error) F {
	if err != nil {
		panic(err)
	}
	return f
}

// Refusal is the error of a submit.
func Refusal[F any](_ F, err error) error { return err }

// AwaitErr waits for f and returns its error.
func AwaitErr(f *executor.Future[struct{}]) error {
	_, err := f.Get(context.Background())
	return err
}

// SubmitAndWait submits fn and waits for it, both under ctx.
func SubmitAndWait(ctx context.Context, e executor.Executor, fn func(context.Context) error, opts ...executor.TaskOption) error {
	f, err := e.Submit(ctx, fn, opts...)
	if err != nil {
		return err
	}
	return Refusal(f.Get(ctx))
}

// GoCall calls fn on a new goroutine of the bubble, and waits until that has
// returned or blocked. The channel is empty for as long as fn has not returned.
func GoCall(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	synctest.Wait()
	return result
}

type IntTasks = []func(context.Context) (int, error)

type IntMapper = func(context.Context, executor.Executor, iter.Seq[int], func(context.Context, int) (int, error), ...executor.BatchOption) iter.Seq2[int, error]

// Below yields 0 to n-1.
func Below(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

// Gather returns the values that came without an error, and the errors.
func Gather(results iter.Seq2[int, error]) (values []int, errs []error) {
	for v, err := range results {
		if err != nil {
			errs = append(errs, err)
		} else {
			values = append(values, v)
		}
	}
	return values, errs
}

// Sleeping returns a task that takes d, whatever becomes of its context.
func Sleeping(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

// Valued makes fn a task with a result.
func Valued(fn func(context.Context) error) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) { return 0, fn(ctx) }
}
