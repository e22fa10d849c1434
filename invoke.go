package executor

import (
	"context"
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
	tasks := invoke(ctx, b, fns, func() bool { return false })
	results := make([]Result[T], len(tasks))
	for i := range tasks {
		results[i] = Result[T]{tasks[i].value, tasks[i].failure.err}
	}
	return results, joinErrors(tasks)
}

// InvokeAny runs the functions on e and returns the value of the first to
// succeed. It cancels the rest, and waits for them. If none succeeds it returns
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
	tasks := invoke(ctx, b, racers, func() bool { return winner.Load() != nil })
	if v := winner.Load(); v != nil {
		return *v, nil
	}
	return zero, joinErrors(tasks)
}

func newInvocation[T any](ctx context.Context, e Executor, fns []func(context.Context) (T, error), opts []BatchOption) (*batch, error) {
	for i, fn := range fns {
		if fn == nil {
			return nil, invalid("function %d is nil; pass the function to run", i)
		}
	}
	return newBatch(ctx, e, opts)
}

// invokeTask is one function's task, and the owner of it.
type invokeTask[T any] struct {
	member
	fn      func(context.Context) (T, error)
	value   T
	failure failure
}

func (t *invokeTask[T]) call(ctx context.Context) error {
	value, err := t.fn(ctx)
	if !t.handedBack() {
		t.value = value
	}
	return err
}

func (t *invokeTask[T]) finishLocked(_ *task, r result) {
	if t.failure = failureOf(r); !t.handedBack() {
		t.fn = nil
	}
	t.batch.freeSeatLocked()
}

// invoke submits functions until there are no more or enough says so, waits for them, and returns their tasks.
func invoke[T any](ctx context.Context, b *batch, fns []func(context.Context) (T, error), enough func() bool) []invokeTask[T] {
	defer b.cancel(nil)
	tasks := make([]invokeTask[T], len(fns))
	n := 0
	for ; n < len(fns) && !enough(); n++ {
		t := &tasks[n]
		t.fn, t.owner = fns[n], t
		if err := b.submit(ctx, &t.member, nil, false); err != nil {
			t.failure = failure{err: err, common: true}
		}
	}
	b.wait()
	return tasks[:n]
}

func joinErrors[T any](tasks []invokeTask[T]) error {
	var errs errorSet
	for i := range tasks {
		if f := tasks[i].failure; f.err != nil {
			errs.add(f.err, f.reason())
		}
	}
	return errs.join()
}
