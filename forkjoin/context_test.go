package forkjoin_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/forkjoin"
)

// A requestContext is like a web framework's: package context cannot see through it,
// and it is recycled after use. Each of its methods first calls onUse.
type requestContext struct {
	context.Context
	onUse func()
}

func (c requestContext) Done() <-chan struct{} { c.onUse(); return c.Context.Done() }
func (c requestContext) Err() error            { c.onUse(); return c.Context.Err() }
func (c requestContext) Value(any) any         { c.onUse(); return nil }

// slowContext is a context whose next Value takes a minute once slow is set, and
// which fails the test if that outlasts the setting of recycled.
type slowContext struct {
	context.Context
	t              *testing.T
	slow, recycled atomic.Bool
}

func (c *slowContext) Value(key any) any {
	if c.slow.Swap(false) {
		time.Sleep(time.Minute)
		assert.False(c.t, c.recycled.Load(), "Invoke returned while its context was in use")
	}
	return c.Context.Value(key)
}

func TestInvokeOutlastsShutdownNowsUseOfItsContext(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		ctx := &slowContext{Context: t.Context(), t: t}
		_, err := forkjoin.Invoke(ctx, p, func(w *worker) (int, error) {
			w.Context()
			ctx.slow.Store(true)
			go p.ShutdownNow()
			synctest.Wait()
			assert.False(t, ctx.slow.Load(), "ShutdownNow is inside Value")
			return 0, nil
		})
		ctx.recycled.Store(true)
		assert.NoError(t, err)
		time.Sleep(time.Hour)
	})
}

func TestAContextIsNotCalledOnceInvokeHasReturned(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		var late atomic.Int32
		for range 2000 {
			var recycled atomic.Bool
			parent, cancel := context.WithCancel(t.Context())
			_, err := forkjoin.Invoke(requestContext{parent, func() {
				if recycled.Load() {
					late.Add(1)
				}
			}}, p, func(w *worker) (int, error) { return 0, w.Context().Err() })
			recycled.Store(true)
			cancel()
			require.NoError(t, err)
		}
		synctest.Wait()
		assert.Zero(t, late.Load())
	})
}

func TestTheEndOfAContextOfAnyTypeReachesTheCall(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		parent, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := forkjoin.Invoke(requestContext{parent, func() {}}, p, func(w *worker) (int, error) {
			<-w.Context().Done()
			return 0, w.Context().Err()
		})
		assert.Equal(t, context.DeadlineExceeded, err)
	})
}

func TestATaskThatIsKeptDoesNotKeepItsCallsContext(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		var tr tracker
		type key struct{}
		task, err := forkjoin.Invoke(context.WithValue(t.Context(), key{}, tr.make()), p, func(w *worker) (*forkjoin.Task[bool], error) {
			return spawn(w, nothing), w.Context().Err()
		})
		require.NoError(t, err)
		synctest.Wait()
		assert.Zero(t, tr.alive())
		assert.NoError(t, do(t, p, func(w *worker) { assert.True(t, task.Join(w)) }))
	})
}

func TestTasksThatAskForTheContextTogetherGetTheSameOne(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, p *forkjoin.Pool) {
		ctx := &slowContext{Context: t.Context(), t: t}
		_, err := forkjoin.Invoke(ctx, p, func(w *worker) (int, error) {
			ctx.slow.Store(true)
			slow := forkjoin.Fork(w, (*worker).Context)
			synctest.Wait()
			assert.False(t, ctx.slow.Load(), "the other task is inside Value")
			quick := w.Context()
			assert.Same(t, quick, slow.Join(w))
			return 0, quick.Err()
		})
		assert.NoError(t, err)
	})
}
