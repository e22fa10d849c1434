package executor

import (
	"context"
	"errors"
	"sync/atomic"
)

// Result is what one task of [InvokeAll] ended with.
type Result[T any] struct {
	Value T
	Err   error
}

// InvokeAll runs every function on e, waits for them all, and returns their
// results in the order of fns, with their errors joined. A failure cancels
// nothing. A task that is refused has the refusal as its error.
func InvokeAll[T any](ctx context.Context, e Executor, fns []func(context.Context) (T, error), opts ...BatchOption) ([]Result[T], error) {
	b, err := newInvocation(ctx, e, fns, opts)
	if err != nil {
		return nil, err
	}
	results := invoke(ctx, b, fns, func() bool { return false })
	return results, joinErrors(results)
}

// InvokeAny runs the functions on e and returns the value of the first to
// succeed. It cancels the rest, and outlasts them. If none succeeds it returns
// their errors, joined.
func InvokeAny[T any](ctx context.Context, e Executor, fns []func(context.Context) (T, error), opts ...BatchOption) (T, error) {
	var zero T
	if len(fns) == 0 {
		return zero, invalid("InvokeAny got no functions; pass at least one")
	}
	b, err := newInvocation(ctx, e, fns, opts)
	if err != nil {
		return zero, err
	}
	var winner atomic.Pointer[T]
	racers := make([]func(context.Context) (T, error), len(fns))
	for i, fn := range fns {
		racers[i] = func(ctx context.Context) (T, error) {
			v, err := fn(ctx)
			if err == nil && winner.CompareAndSwap(nil, &v) {
				b.cancel(nil)
			}
			return v, err
		}
	}
	results := invoke(ctx, b, racers, func() bool { return winner.Load() != nil })
	if v := winner.Load(); v != nil {
		return *v, nil
	}
	return zero, joinErrors(results)
}

func newInvocation[T any](ctx context.Context, e Executor, fns []func(context.Context) (T, error), opts []BatchOption) (*batch, error) {
	for i, fn := range fns {
		if fn == nil {
			return nil, invalid("function %d is nil; pass the function to run", i)
		}
	}
	return newBatch(ctx, e, opts)
}

// invoke submits functions until there are no more or enough says so, waits for them, and returns their results.
func invoke[T any](ctx context.Context, b *batch, fns []func(context.Context) (T, error), enough func() bool) []Result[T] {
	defer b.cancel(nil)
	tasks := make([]valueTask[T], len(fns))
	results := make([]Result[T], 0, len(fns))
	for i := 0; i < len(fns) && !enough(); i++ {
		results = append(results, Result[T]{Err: b.submit(ctx, &tasks[i].init(fns[i]).f.t, nil)})
	}
	b.wait()
	for i := range results {
		if f := &tasks[i].future.f; results[i].Err == nil {
			results[i] = Result[T]{f.value, f.t.err}
		}
	}
	return results
}

func joinErrors[T any](results []Result[T]) error {
	var errs []error
	for _, r := range results {
		if r.Err != nil {
			errs = append(errs, r.Err)
		}
	}
	return errors.Join(errs...)
}
