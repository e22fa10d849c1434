package executor

import (
	"context"
	"iter"
)

// Map applies fn to each item of in, on e, and yields the results in the order of the items.
//
// It reads in on the ranging goroutine, and yields between reads. It holds a
// bounded window of items ([MaxInFlight], else a size up to 1024 that keeps the
// workers busy), so in may be endless. It ends with the first error that it
// yields, unless [ContinueOnError] is given; a refusal always ends it. However it
// ends, it cancels what is in flight and waits for it.
func Map[In, Out any](ctx context.Context, e Executor, in iter.Seq[In], fn func(context.Context, In) (Out, error), opts ...BatchOption) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) { runMap(ctx, e, in, fn, opts, false, yield) }
}

// MapUnordered is [Map], but yields the results in order of completion.
func MapUnordered[In, Out any](ctx context.Context, e Executor, in iter.Seq[In], fn func(context.Context, In) (Out, error), opts ...BatchOption) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) { runMap(ctx, e, in, fn, opts, true, yield) }
}

const (
	maxWindow       = 1024
	windowPerWorker = 128
)

// mapItem is one item's task.
type mapItem[In, Out any] struct {
	t    task
	fn   func(context.Context, In) (Out, error)
	in   In
	out  Out
	next *mapItem[In, Out] // the ranging goroutine's
}

func (it *mapItem[In, Out]) run(ctx context.Context, keep bool) error {
	out, err := it.fn(ctx, it.in)
	if keep {
		it.out = out
	}
	return err
}

func (it *mapItem[In, Out]) forget() body {
	it.in = *new(In)
	return it // it is how an unordered window gets from the task to the result
}

// window holds the items that have been submitted and not yielded. It belongs to the ranging goroutine.
type window[In, Out any] struct {
	b          *batch
	size       int
	head, tail *mapItem[In, Out] // in the order of the items
	finished   []*task           // in order of completion, taken over from b
	next       int               // the first of finished that has not been yielded
}

func (w *window[In, Out]) add(it *mapItem[In, Out]) {
	w.size++
	switch {
	case w.b.collects:
	case w.head == nil:
		w.head, w.tail = it, it
	default:
		w.tail.next, w.tail = it, it
	}
}

// take removes the next item to yield. If that is not ready it waits, or returns nil.
func (w *window[In, Out]) take(wait bool) (it *mapItem[In, Out]) {
	b := w.b
	if b.collects {
		for w.next == len(w.finished) {
			if !wait && !b.ripe.Load() {
				return nil
			}
			b.pool.await(b.ctx, nil, w)
		}
		it, w.finished[w.next] = w.finished[w.next].body.(*mapItem[In, Out]), nil
		w.next++
	} else {
		for it = w.head; !it.t.resolved.Load(); b.pool.await(b.ctx, nil, &it.t) {
			if !wait {
				return nil
			}
		}
		w.head, it.next = it.next, nil
	}
	w.size--
	return it
}

// reached takes over the finished items, if there are any.
func (w *window[In, Out]) reached() bool {
	w.finished, w.b.finished, w.next = w.b.finished, w.finished[:0], 0
	w.b.ripe.Store(false)
	return len(w.finished) > 0
}

func (w *window[In, Out]) unstarted() *task    { return w.b.unstarted() }
func (w *window[In, Out]) waitList() *waitList { return w.b.waitList() }

func runMap[In, Out any](ctx context.Context, e Executor, in iter.Seq[In], fn func(context.Context, In) (Out, error), opts []BatchOption, unordered bool, yield func(Out, error) bool) {
	var (
		zero Out
		b    *batch
		err  error
	)
	switch {
	case in == nil:
		err = invalid("the input sequence is nil; pass one, such as slices.Values(items)")
	case fn == nil:
		err = errNilFunc
	default:
		b, err = newBatch(ctx, e, opts)
	}
	if err != nil {
		yield(zero, err)
		return
	}
	b.collects = unordered
	defer func() {
		b.cancel(nil)
		b.wait()
	}()
	limit := b.limit
	b.limit = 0 // the window sees to it
	if limit == 0 {
		limit = min(b.pool.Stats().Max, maxWindow/windowPerWorker) * windowPerWorker
	}

	w := &window[In, Out]{b: b}
	// flush yields what is ready, and more until at most keep items are left. It reports whether to go on.
	flush := func(keep int) bool {
		for w.size > 0 {
			it := w.take(w.size > keep)
			if it == nil {
				break
			}
			if !yield(it.out, it.t.err) || it.t.err != nil && !b.keepGoing {
				return false
			}
		}
		return true
	}
	for v := range in {
		it := &mapItem[In, Out]{fn: fn, in: v}
		it.t.body = it
		if err = b.submit(ctx, &it.t, nil); err != nil {
			break
		}
		if w.add(it); !flush(limit - 1) {
			return
		}
	}
	if flush(0) && err != nil {
		yield(zero, err)
	}
}
