package executor_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// Tasks that come one after another under one cancellable context have a path of
// their own through a FIFO queue. Nothing of that may show.

// queueUnder queues n tasks under ctx that add their numbers to ran, on a pool whose one worker is held.
func queueUnder(ctx context.Context, t *testing.T, n int, opts ...executor.Option) (p *executor.Pool, ran *recorder[int], release func()) {
	t.Helper()
	p, ran = fixedPool(t, 1, opts...), new(recorder[int])
	release = holdWorkers(t, p, 1)
	for i := range n {
		require.NoError(t, p.ExecuteContext(ctx, adding(ran, i)))
	}
	return p, ran, release
}

func TestTasksThatShareAContextAreAllDroppedWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler handlerLog
		ctx, cancel := context.WithCancel(t.Context())
		p, ran, release := queueUnder(ctx, t, 300, handler.option())
		require.NoError(t, p.Execute(func() { ran.add(-1) }))
		cancel()
		synctest.Wait()
		assert.Equal(t, 1, p.Stats().Queued)
		require.Len(t, handler.errs.all(), 300)
		for i, task := range handler.tasks.all() {
			require.ErrorIs(t, handler.errs.all()[i], executor.ErrNotRun)
			require.Same(t, ctx, task.Context())
		}
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, []int{-1}, ran.all())
	})
}

func TestATaskThatEndsASharedContextKeepsTheRestFromStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		p, ran, release := queueUnder(ctx, t, 5, new(handlerLog).option())
		require.NoError(t, p.ExecuteContext(ctx, func(context.Context) error { cancel(); return nil }))
		for range 5 {
			require.NoError(t, p.ExecuteContext(ctx, forbidden(t)))
		}
		release()
		require.NoError(t, p.AwaitIdle(t.Context()))
		assert.Equal(t, []int{0, 1, 2, 3, 4}, ran.all())
		assert.EqualValues(t, 5, p.Stats().Canceled)
	})
}

func TestTasksThatShareAContextAreDiscardedAndHandedBackInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ran, _ := queueUnder(t.Context(), t, 6, executor.WithQueueCap(4), executor.WithRejectPolicy(executor.DiscardOldest))
		for _, task := range p.ShutdownNow() {
			assert.Same(t, t.Context(), task.Context())
			require.NoError(t, task.Run(t.Context()))
		}
		assert.Equal(t, []int{2, 3, 4, 5}, ran.all())
	})
}

func TestTasksThatShareAContextFailAsDistinctTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler handlerLog
		p, _, release := queueUnder(t.Context(), t, 2, handler.option())
		for range 5 {
			require.NoError(t, p.ExecuteContext(t.Context(), func(context.Context) error { return errTask }))
			require.NoError(t, p.ExecuteContext(t.Context(), noop))
		}
		release()
		require.NoError(t, p.AwaitIdle(t.Context()))
		tasks := slices.Compact(handler.tasks.all())
		assert.Len(t, tasks, 5)
		for _, task := range tasks {
			assert.Same(t, t.Context(), task.Context())
		}
	})
}

// incomparableContext makes == panic.
type incomparableContext struct {
	context.Context
	_ []int
}

func TestTasksThatShareADoneChannelKeepTheirOwnValues(t *testing.T) {
	for name, wrap := range map[string]func(context.Context) context.Context{
		"pointer":      func(ctx context.Context) context.Context { return ctx },
		"incomparable": func(ctx context.Context) context.Context { return incomparableContext{Context: ctx} },
	} {
		inBubble(t, name, func(t *testing.T) {
			p := fixedPool(t, 1)
			release := holdWorkers(t, p, 1)
			var got, want []any
			for i := range 3 {
				ctx := wrap(context.WithValue(t.Context(), valueKey{}, i))
				for range 4 {
					want = append(want, i)
					require.NoError(t, p.ExecuteContext(ctx, func(ctx context.Context) error {
						got = append(got, ctx.Value(valueKey{}))
						return nil
					}))
				}
			}
			release()
			require.NoError(t, p.AwaitIdle(t.Context()))
			assert.Equal(t, want, got)
		})
	}
}

func TestASharedContextIsCollectedOnceItsTasksHaveRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held payloads
		_, _, release := queueUnder(context.WithValue(t.Context(), valueKey{}, held.next()), t, 10)
		require.Equal(t, 1, held.reachable())
		release()
		assert.Zero(t, held.reachable())
	})
}
