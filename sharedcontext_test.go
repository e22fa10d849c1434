package executor_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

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

func TestASharedContextIsCollectedWhileItsWorkerIsBusyWithALaterTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held payloads
		p, _, release := queueUnder(context.WithValue(t.Context(), valueKey{}, held.next()), t, 10)
		require.NoError(t, p.Execute(func() { <-p.Context().Done() }))
		release()
		assert.Zero(t, held.reachable())
		assert.Equal(t, 1, p.Stats().Active)
	})
}

func TestASharedContextIsCollectedOnceItsTasksAreCancelledWhileTheWorkersStayBusy(t *testing.T) {
	for _, how := range []string{"oldest first", "newest first", "by the context"} {
		t.Run(how, func(t *testing.T) {
			forEachQueue(t, 64, func(t *testing.T, queue executor.Option) {
				p := fixedPool(t, 2, queue)
				holdWorkers(t, p, 2)
				var held payloads
				parent, cancel := context.WithCancel(t.Context())
				defer cancel()
				ctx := context.WithValue(parent, valueKey{}, held.next())
				futures := make([]*executor.Future[struct{}], 10)
				for i := range futures {
					futures[i] = granted(p.Submit(ctx, forbidden(t)))
				}
				require.Equal(t, 1, held.reachable())
				switch how {
				case "newest first":
					slices.Reverse(futures)
				case "by the context":
					cancel()
					synctest.Wait()
				}
				for _, f := range futures {
					require.Equal(t, how != "by the context", f.Cancel())
				}
				clear(futures) // a custom order has seen each Task, whose Context lasts as long as its future
				assert.Zero(t, held.reachable())
				assert.Equal(t, 2, p.Stats().Active)
			})
		})
	}
}

func TestGroupsThatShareABusyPoolKeepTheirOwnTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ran := fixedPool(t, 1), new(recorder[int])
		release := holdWorkers(t, p, 1)
		ctx, cancel := context.WithCancel(t.Context())
		dropped, kept := executor.NewGroup(ctx, p), executor.NewGroup(t.Context(), p)
		for i := range 3 {
			require.NoError(t, dropped.Go(t.Context(), forbidden(t)))
			require.NoError(t, kept.Go(t.Context(), adding(ran, i)))
		}
		cancel()
		require.ErrorIs(t, dropped.Wait(), context.Canceled)
		release()
		require.NoError(t, kept.Wait())
		assert.Equal(t, []int{0, 1, 2}, ran.all())
	})
}

func TestMaxInFlightHoldsOnABusyPoolWithRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		release := holdWorkers(t, p, 1)
		g := executor.NewGroup(t.Context(), p, executor.MaxInFlight(3))
		for range 3 {
			require.NoError(t, g.Go(t.Context(), noop))
		}
		fourth := goCall(func() error { return g.Go(t.Context(), noop) })
		assert.Empty(t, fourth)
		release()
		require.NoError(t, <-fourth)
		require.NoError(t, g.Wait())
	})
}

func TestADetachedTaskOfAGroupStaysQueuedWhenTheGroupsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		release := holdWorkers(t, p, 1)
		ctx, cancel := context.WithCancel(t.Context())
		g := executor.NewGroup(ctx, p)
		require.NoError(t, g.Go(t.Context(), taking(time.Second), executor.Detached()))
		cancel()
		synctest.Wait()
		assert.Equal(t, 1, p.Stats().Queued)
		release()
		require.NoError(t, g.Wait())
	})
}
