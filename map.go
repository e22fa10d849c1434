package executor

import (
	"context"
	"iter"
	"sync/atomic"
)

// Map applies fn to each item of in, on e, and yields the results in the order of the items.
//
// It reads in on the ranging goroutine, and yields between reads. It holds a
// bounded window of items ([MaxInFlight], else a size up to 1024 that keeps the
// workers busy), so in may be endless. It ends with the first error that it
// yields, unless [ContinueOnError] is given; a refusal always ends it. If ctx has
// ended when in does, it ends with ctx's error. However it ends, it cancels what
// is in flight and waits for it.
//
// For an input that may fail or stay quiet, use package pipeline.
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

// mapItem is one item's task, and the owner of it.
type mapItem[In, Out any] struct {
	member
	window *window[In, Out]
	in     In
	out    Out
	result future
	next   *mapItem[In, Out] // the ranging goroutine's
}

func (it *mapItem[In, Out]) call(ctx context.Context) error {
	out, err := it.window.fn(ctx, it.in)
	if !it.handedBack() {
		it.out = out
	}
	return err
}

func (it *mapItem[In, Out]) finishLocked(t *task, r result) {
	w, b := it.window, it.batch
	if !t.handedBack() {
		it.in = *new(In)
	}
	it.result.resolveLocked(t.pool, r.err, t.hasRun())
	if w.unordered {
		if len(w.finished) == 0 {
			w.anyFinished.Store(true)
			b.wakeLocked()
		}
		w.finished = append(w.finished, it)
	}
	b.freeSeatLocked()
}

// window holds the items that have been submitted and not yielded.
type window[In, Out any] struct {
	b         *batch                                 // immutable
	fn        func(context.Context, In) (Out, error) // immutable
	unordered bool                                   // immutable

	_ cacheGap

	finished    []*mapItem[In, Out] // guarded by takeMu: in order of completion, if unordered
	anyFinished atomic.Bool         // finished is not empty

	_ cacheGap

	// The ranging goroutine's.
	size       int
	head, tail *mapItem[In, Out]   // in the order of the items, unless unordered
	taken      []*mapItem[In, Out] // taken over from finished
	next       int                 // the first of taken that has not been yielded
}

func (w *window[In, Out]) add(it *mapItem[In, Out]) {
	w.size++
	switch {
	case w.unordered:
	case w.head == nil:
		w.head, w.tail = it, it
	default:
		w.tail.next, w.tail = it, it
	}
}

// take removes the next item to yield. If that is not ready it waits, or returns nil.
func (w *window[In, Out]) take(wait bool) (it *mapItem[In, Out]) {
	if w.unordered {
		if w.next == len(w.taken) {
			if !wait && !w.anyFinished.Load() {
				return nil
			}
			w.b.await(w.takeFinishedLocked)
		}
		it, w.taken[w.next] = w.taken[w.next], nil
		w.next++
	} else {
		if it = w.head; !it.result.resolved() {
			if !wait {
				return nil
			}
			_ = it.result.await(w.b.ctx, false) // it cannot give up
		}
		w.head, it.next = it.next, nil
	}
	w.size--
	return it
}

// takeFinishedLocked takes over the finished items, and reports whether there are any.
func (w *window[In, Out]) takeFinishedLocked() bool {
	if len(w.finished) == 0 {
		return false
	}
	w.taken, w.finished, w.next = w.finished, w.taken[:0], 0
	w.anyFinished.Store(false)
	return true
}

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
	defer func() {
		b.cancel(nil)
		b.wait()
	}()
	limit := b.limit
	b.limit = 0 // the window sees to it
	if limit == 0 {
		limit = min(b.pool.Stats().Max, maxWindow/windowPerWorker) * windowPerWorker
	}

	w := &window[In, Out]{b: b, fn: fn, unordered: unordered}
	// flush yields what is ready, and more until at most keep items are left. It reports whether to go on.
	flush := func(keep int) bool {
		for w.size > 0 {
			it := w.take(w.size > keep)
			if it == nil {
				break
			}
			if err := it.result.err(); !yield(it.out, err) || err != nil && !b.keepGoing {
				return false
			}
		}
		return true
	}
	for v := range in {
		it := &mapItem[In, Out]{window: w, in: v}
		it.owner = it
		it.result.task.Store(&it.task)
		if err = b.submit(ctx, &it.member, nil, false); err != nil {
			break
		}
		if w.add(it); !flush(limit - 1) {
			return
		}
	}
	if err == nil {
		err = ctx.Err() // the input may have stopped early for it
	}
	if flush(0) && err != nil {
		yield(zero, err)
	}
}
