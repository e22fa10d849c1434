package pipeline

import (
	"context"
	"fmt"
	"iter"

	"github.com/executor/executor"
)

// Source is a stream of items, each a value or an error. Calling it gives the
// sequence to range over, which must stop when the context ends: a loop does not
// end before its source has.
type Source[T any] func(context.Context) iter.Seq2[T, error]

// From returns a source of the values of in. When its context has ended it yields
// the context's error and stops, which it can do only at in's next value. For an
// input that may stay quiet, use [FromChan] or write a [Source].
func From[T any](in iter.Seq[T]) Source[T] {
	if in == nil {
		return failed[T](invalid("the sequence is nil; pass one, such as slices.Values(items)"))
	}
	return newSource(func(ctx context.Context, yield func(T, error) bool) {
		for v := range in {
			if !yield(v, nil) {
				return
			}
			if ctx.Err() != nil {
				break
			}
		}
		yieldError(yield, ctx.Err())
	})
}

// FromChan returns a source of the values received from in, until that is closed.
// When its context ends it yields the context's error and stops at once. It leaves
// the rest in the channel, so the sender should watch a context too.
func FromChan[T any](in <-chan T) Source[T] {
	if in == nil {
		return failed[T](invalid("the channel is nil; make one, and close it to end the source"))
	}
	return newSource(func(ctx context.Context, yield func(T, error) bool) {
		for ctx.Err() == nil {
			select {
			case v, open := <-in:
				if !open {
					yieldError(yield, ctx.Err())
					return
				}
				if !yield(v, nil) {
					return
				}
			case <-ctx.Done():
			}
		}
		yieldError(yield, ctx.Err())
	})
}

// newSource returns a source that calls run for each loop whose context is usable and has not ended.
func newSource[T any](run func(ctx context.Context, yield func(T, error) bool)) Source[T] {
	return func(ctx context.Context) iter.Seq2[T, error] {
		return func(yield func(T, error) bool) {
			switch {
			case ctx == nil:
				yieldError(yield, errNilContext)
			case ctx.Err() != nil:
				yieldError(yield, ctx.Err())
			default:
				run(ctx, yield)
			}
		}
	}
}

// failed returns a source that yields only err.
func failed[T any](err error) Source[T] {
	return func(context.Context) iter.Seq2[T, error] {
		return func(yield func(T, error) bool) { yieldError(yield, err) }
	}
}

// yieldError yields err as the last item, unless it is nil.
func yieldError[T any](yield func(T, error) bool, err error) {
	if err != nil {
		var zero T
		yield(zero, err)
	}
}

var (
	errNilContext = invalid("the context is nil; pass context.Background() if there is none")
	errNilSource  = invalid("the source is nil; make one with From or FromChan")
)

// invalid returns an ErrInvalid. The message names the value, then the remedy.
func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: pipeline: %s", executor.ErrInvalid, fmt.Sprintf(format, args...))
}
