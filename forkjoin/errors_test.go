package forkjoin_test

import (
	"context"
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
)

func TestTheErrorOfACallThatRanNeverMatchesErrNotRun(t *testing.T) {
	for name, end := range map[string]func(w *worker, err error) error{
		"returned":              func(_ *worker, err error) error { return err },
		"panicked with":         func(_ *worker, err error) error { panic(err) },
		"returned beside panic": func(w *worker, err error) error { spawn(w, explode); return err },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
				var inner *fs.PathError
				_, err := forkjoin.Invoke(t.Context(), p, func(w *worker) (int, error) {
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					_, dropped := forkjoin.Invoke(ctx, p, mustNotRun(t)) // not nested, so it waits for this worker
					assert.ErrorIs(t, dropped, executor.ErrNotRun)
					inner = &fs.PathError{Op: "index", Path: "a", Err: dropped}
					return 0, end(w, inner)
				})
				assert.NotErrorIs(t, fmt.Errorf("wrapped: %w", err), executor.ErrNotRun)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				var found *fs.PathError
				require.ErrorAs(t, err, &found)
				assert.Same(t, inner, found)
				if name == "returned" {
					assert.EqualError(t, err, inner.Error())
				} else {
					assert.ErrorAs(t, err, new(*executor.PanicError))
				}
			})
		})
	}
}

func TestAnErrorThatIsANilPointerIsReturnedAsItIs(t *testing.T) {
	var broken *fs.PathError
	_, err := forkjoin.Invoke(t.Context(), newPool(t, 1), func(*worker) (int, error) { return 0, broken })
	assert.Equal(t, error(broken), err)
}

func TestAPoolThatDidNotComeFromNewIsErrInvalid(t *testing.T) {
	for _, p := range []*forkjoin.Pool{{}, nil} {
		assert.NotPanics(t, p.Shutdown)
		assert.NotPanics(t, p.ShutdownNow)
		assert.ErrorIs(t, p.Execute(nothing), executor.ErrInvalid)
		assert.ErrorIs(t, do(t, p, nothing), executor.ErrInvalid)
		assert.ErrorIs(t, p.AwaitTermination(t.Context()), executor.ErrInvalid)
		assert.ErrorIs(t, p.Stop(t.Context()), executor.ErrInvalid)
		assert.ErrorIs(t, p.Close(), executor.ErrInvalid)
	}
	assert.Zero(t, new(forkjoin.Pool).Stats())
}

func TestAZeroTaskOrWorkerPanicsWithErrInvalid(t *testing.T) {
	p, zero := newPool(t, 1), new(worker)
	for name, use := range map[string]func(*worker){
		"Task.Join":      func(w *worker) { new(forkjoin.Task[int]).Join(w) },
		"nil Task.Join":  func(w *worker) { (*forkjoin.Task[int])(nil).Join(w) },
		"Worker.Context": func(*worker) { zero.Context() },
		"Join":           func(*worker) { forkjoin.Join(zero, nothing, nothing) },
		"Fork":           func(*worker) { spawn(zero, nothing) },
		"For":            func(*worker) { forkjoin.For(zero, 0, 1, func(*worker, int, int) {}) },
	} {
		assert.ErrorIs(t, do(t, p, use), executor.ErrInvalid, name)
	}
}
