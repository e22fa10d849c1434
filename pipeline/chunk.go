package pipeline

import (
	"context"
	"time"
)

// Chunk returns a stage that gathers the values of s into slices. It yields a slice
// when that has size values, or maxDelay after its first value, or before an error
// or the end of the input. No slice is empty, and each is the loop's to keep.
//
// The stage holds at most size values. A slice that is due goes on filling while
// the loop is busy. So with a maxDelay of zero the loop gets whatever has come
// since it last asked, and with math.MaxInt64 it never gets a slice for lack of time.
func Chunk[T any](s Source[T], size int, maxDelay time.Duration) Source[[]T] {
	switch {
	case s == nil:
		return failed[[]T](errNilSource)
	case size < 1:
		return failed[[]T](invalid("the chunk size is %d; use 1 or more", size))
	case maxDelay < 0:
		return failed[[]T](invalid("the delay is %v; pass a duration of zero or more", maxDelay))
	}
	return newSource(func(ctx context.Context, yield func([]T, error) bool) {
		c := &chunker[T]{stage: newStage(ctx), size: size, maxDelay: maxDelay, due: time.NewTimer(time.Hour)}
		c.due.Stop()
		defer c.due.Stop()
		defer c.close()
		startReader(c.stage, s, c.add)

		for {
			chunk, err := c.take()
			if len(chunk) == 0 && err == nil {
				yieldError(yield, c.lastError())
				return
			}
			if len(chunk) > 0 && !yield(chunk, nil) || err != nil && !yield(nil, err) {
				return
			}
		}
	})
}

// chunker is one run of a Chunk.
type chunker[T any] struct {
	*stage
	size     int           // immutable
	maxDelay time.Duration // immutable
	due      *time.Timer   // runs while chunk has values; the reader starts it and the consumer stops it, under mu

	// Guarded by mu.
	chunk   []T
	err     error // the error in the input that follows chunk
	lastLen int   // the length of the chunk before, as a guess at this one's
}

// add puts a value or an error in the stage, and then waits until there is room for another.
func (c *chunker[T]) add(v T, err error) error {
	c.mu.Lock()
	if c.err = err; err == nil {
		if len(c.chunk) == 0 {
			c.chunk = make([]T, 0, c.lastLen)
			c.due.Reset(c.maxDelay)
		}
		c.chunk = append(c.chunk, v)
	}
	full := c.fullLocked()
	c.mu.Unlock()

	if full {
		c.output.send()
		c.awaitRoom(c.fullLocked)
	}
	return nil
}

func (c *chunker[T]) fullLocked() bool { return len(c.chunk) == c.size || c.err != nil }

// take waits until the chunk is to be yielded, and removes it and the error that
// follows it. It returns neither if nothing more will come.
func (c *chunker[T]) take() ([]T, error) {
	for due := false; ; {
		stopped := c.stopped()
		c.mu.Lock()
		if due || stopped || c.inputEnded || c.fullLocked() {
			chunk, err := c.chunk, c.err
			c.chunk, c.err, c.lastLen = nil, nil, len(chunk)
			c.due.Stop()
			c.mu.Unlock()
			c.room.send()
			return chunk, err
		}
		c.mu.Unlock()

		select {
		case <-c.due.C:
			due = true
		case <-c.output:
		case <-c.ctx.Done():
		}
	}
}
