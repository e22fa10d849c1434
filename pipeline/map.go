package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/executor/executor"
)

// Map returns a stage that applies fn to each value of s, as a task on e, and
// yields the results in the order of the input. An error in the input is yielded
// in its place, and fn does not see it.
//
// The stage holds at most window items that it has read and not yet yielded,
// so that is also the most calls of fn at once. Its tasks wait for room in e
// whatever e's policy, and each is given opts. With [executor.Detached] among
// those, the loop's end waits for the tasks without cancelling them.
func Map[In, Out any](s Source[In], e executor.Executor, window int, fn func(context.Context, In) (Out, error), opts ...executor.TaskOption) Source[Out] {
	return (&mapper[In, Out]{s, e, window, fn, slices.Clone(opts), true}).source()
}

// MapUnordered is [Map], but yields the results in order of completion, so a slow
// item holds up no other. An error in the input is yielded after all earlier
// items, and later results may pass it.
func MapUnordered[In, Out any](s Source[In], e executor.Executor, window int, fn func(context.Context, In) (Out, error), opts ...executor.TaskOption) Source[Out] {
	return (&mapper[In, Out]{s, e, window, fn, slices.Clone(opts), false}).source()
}

// mapper is the arguments of a Map or MapUnordered. All its loops share it, so it is immutable.
type mapper[In, Out any] struct {
	input    Source[In]
	executor executor.Executor
	size     int
	fn       func(context.Context, In) (Out, error)
	opts     []executor.TaskOption
	ordered  bool
}

func (m *mapper[In, Out]) source() Source[Out] {
	switch {
	case m.input == nil:
		return failed[Out](errNilSource)
	case m.size < 1:
		return failed[Out](invalid("the window is %d; use 1 or more", m.size))
	case m.fn == nil:
		return failed[Out](invalid("the function is nil; pass the function to apply"))
	}
	return newSource(m.run)
}

func (m *mapper[In, Out]) run(ctx context.Context, yield func(Out, error) bool) {
	// An empty group checks the executor and the options before the source gives up an item.
	if err := executor.NewGroup(ctx, m.executor, executor.EachTask(m.opts...)).Wait(); errors.Is(err, executor.ErrInvalid) {
		yieldError(yield, err)
		return
	}
	w := &window[Out]{stage: newStage(ctx), size: m.size, ordered: m.ordered}
	loans := newLender(w.ctx)
	defer loans.wait()
	defer w.close()

	opts := slices.Concat(m.opts, []executor.TaskOption{executor.OnFull(executor.Block)})
	if !m.ordered {
		opts = append(opts, nil) // for each item's own OnDone
	}
	startReader(w.stage, m.input, func(v In, inputErr error) (err error) {
		it := &item[Out]{inputErr: inputErr}
		if inputErr == nil {
			if !m.ordered {
				opts[len(opts)-1] = executor.OnDone(func(error) { w.finish(it) })
			}
			task := func(ctx context.Context) (Out, error) { return m.fn(ctx, v) }
			if it.future, err = submit(w.ctx, loans, m.executor, task, opts); err != nil {
				return err
			}
		}
		w.add(it)
		return nil
	})
	w.drain(yield)
}
