package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/taskctx"
)

// stage is what one run of any stage needs. Two goroutines share it: the reader,
// which ranges over the input and fills the stage, and the consumer, which is the
// loop's own and empties it. In a chain, a stage's reader is the consumer of the
// stage before it.
//
// The two wake each other through the signals. Each looks at the state under mu,
// and waits for its signal if there is nothing for it to do. Whoever changes the
// state sends the signal afterwards. A signal is kept until it is received, so one
// sent between the look and the wait is not lost, and a stale one costs only a look.
type stage struct {
	// These are immutable.
	loopCtx context.Context // the one that the loop was given
	ctx     context.Context // derives from loopCtx, and also ends with the loop
	cancel  context.CancelCauseFunc
	output  signal // for the consumer: there may be something to yield, or the input has ended
	room    signal // for the reader: the stage may have room, or the loop has ended

	reader sync.WaitGroup

	mu         sync.Mutex // also guards the items of the stage
	inputEnded bool       // guarded by mu: the reader will add nothing more
	inputErr   error      // guarded by mu: why the input ended early, if it did
}

type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// newStage returns a stage that the caller must close.
func newStage(ctx context.Context) *stage {
	st := &stage{loopCtx: ctx, output: make(signal, 1), room: make(signal, 1)}
	// Under context.WithCancel, a goroutine may call a web framework's ctx after the loop, when it has been recycled.
	st.ctx, st.cancel = taskctx.WithCancelCause(ctx)
	return st
}

// close cancels the stage and waits for its source.
func (st *stage) close() {
	st.cancel(nil)
	st.room.send()
	st.reader.Wait()
}

// stopped reports whether the loop or its context has ended. From then on the
// stage takes no more items, so the error that a cancellation causes in the source
// is not yielded. It asks loopCtx as well, because a source that has captured that
// context may see its end before ctx does. It must not be called under mu, since a
// context's methods are user code.
func (st *stage) stopped() bool { return st.ctx.Err() != nil || st.loopCtx.Err() != nil }

// awaitRoom waits until the stage, which is full, has room or the loop has ended.
func (st *stage) awaitRoom(fullLocked func() bool) {
	for full := true; full && !st.stopped(); {
		<-st.room
		st.mu.Lock()
		full = fullLocked()
		st.mu.Unlock()
	}
}

// endInput notes that no more items will come. Only the first call counts.
func (st *stage) endInput(err error) {
	st.mu.Lock()
	if !st.inputEnded {
		st.inputEnded, st.inputErr = true, err
	}
	st.mu.Unlock()
	st.output.send()
}

// lastError returns the error to yield after the stage's last item, or nil.
func (st *stage) lastError() error {
	if err := st.loopCtx.Err(); err != nil {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.inputErr
}

// startReader passes each item of s to add, on a new goroutine. add returns when
// the stage has room for another item or has stopped. Its error ends the input.
func startReader[T any](st *stage, s Source[T], add func(T, error) error) {
	st.reader.Go(func() {
		crash := executor.ErrGoexit // unless the call below returns
		defer func() {
			if crash != nil {
				logCrash(st.ctx, crash)
			}
			st.endInput(crash)
		}()
		crash = catchPanic(func() { read(st, s, add) })
	})
}

func read[T any](st *stage, s Source[T], add func(T, error) error) {
	// The source has a context of its own, so that it can be stopped while the tasks go on.
	ctx, cancel := context.WithCancel(st.ctx)
	defer cancel()
	items := s(ctx)
	if items == nil {
		st.endInput(invalid("the source returned a nil sequence; return one that yields nothing"))
		return
	}
	for v, itemErr := range items {
		if st.stopped() {
			break
		}
		if err := add(v, itemErr); err != nil {
			st.endInput(err)
			cancel()
			break
		}
		if st.stopped() {
			break // before the source fetches an item that would be lost
		}
	}
}

// catchPanic calls fn, and returns a *PanicError if it panics.
func catchPanic(fn func()) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = &executor.PanicError{Value: recover(), Stack: debug.Stack()}
		}
	}()
	fn()
	returned = true
	return nil
}

// logCrash logs a panic or Goexit in a source, which has no pool whose error handler could be told.
func logCrash(ctx context.Context, err error) {
	attrs := []slog.Attr{slog.Any("error", err)}
	if p, ok := errors.AsType[*executor.PanicError](err); ok {
		attrs = append(attrs, slog.String("stack", string(p.Stack)))
	}
	slog.LogAttrs(ctx, slog.LevelError, "pipeline: source failed", attrs...)
}
