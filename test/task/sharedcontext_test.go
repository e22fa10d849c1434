package task_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// Tasks that come one after another under one cancellable context have a path of
// their own through a FIFO queue. Nothing of that may show.

// queueUnder queues n tasks under ctx that add their numbers to ran, on a pool whose one worker is held.
func queueUnder(ctx context.Context, t *testing.T, n int, opts ...executor.Option) (p *executor.Pool, ran *Recorder[int], release func()) {
	t.Helper()
	p, ran = FixedPool(t, 1, opts...), new(Recorder[int])
	release = HoldWorkers(t, p, 1)
	for i := range n {
		require.NoError(t, p.ExecuteContext(ctx, Adding(ran, i)))
	}
	return p, ran, release
}

func TestTasksThatShareAContextAreAllDroppedWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		ctx, cancel := context.WithCancel(t.Context())
		p, ran, release := queueUnder(ctx, t, 300, handler.Option())
		require.NoError(t, p.Execute(func() { ran.Add(-1) }))
		cancel()
		synctest.Wait()
		assert.Equal(t, 1, p.Stats().Queued)
		require.Len(t, handler.Errs.All(), 300)
		for i, task := range handler.Tasks.All() {
			require.ErrorIs(t, handler.Errs.All()[i], executor.ErrNotRun)
			require.Same(t, ctx, task.Context())
		}
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, []int{-1}, ran.All())
	})
}

func TestATaskThatEndsASharedContextKeepsTheRestFromStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		p, ran, release := queueUnder(ctx, t, 5, new(HandlerLog).Option())
		require.NoError(t, p.ExecuteContext(ctx, func(context.Context) error { cancel(); return nil }))
		for range 5 {
			require.NoError(t, p.ExecuteContext(ctx, Forbidden(t)))
		}
		release()
		require.NoError(t, p.AwaitIdle(t.Context()))
		assert.Equal(t, []int{0, 1, 2, 3, 4}, ran.All())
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
		assert.Equal(t, []int{2, 3, 4, 5}, ran.All())
	})
}

func TestTasksThatShareAContextFailAsDistinctTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		p, _, release := queueUnder(t.Context(), t, 2, handler.Option())
		for range 5 {
			require.NoError(t, p.ExecuteContext(t.Context(), func(context.Context) error { return ErrTask }))
			require.NoError(t, p.ExecuteContext(t.Context(), Noop))
		}
		release()
		require.NoError(t, p.AwaitIdle(t.Context()))
		tasks := slices.Compact(handler.Tasks.All())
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
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 1)
			release := HoldWorkers(t, p, 1)
			var got, want []any
			for i := range 3 {
				ctx := wrap(context.WithValue(t.Context(), ValueKey{}, i))
				for range 4 {
					want = append(want, i)
					require.NoError(t, p.ExecuteContext(ctx, func(ctx context.Context) error {
						got = append(got, ctx.Value(ValueKey{}))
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
		var held Payloads
		_, _, release := queueUnder(context.WithValue(t.Context(), ValueKey{}, held.Next()), t, 10)
		require.Equal(t, 1, held.Reachable())
		release()
		assert.Zero(t, held.Reachable())
	})
}

func TestASharedContextIsCollectedWhileItsWorkerIsBusyWithALaterTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held Payloads
		p, _, release := queueUnder(context.WithValue(t.Context(), ValueKey{}, held.Next()), t, 10)
		require.NoError(t, p.Execute(func() { <-p.Context().Done() }))
		release()
		assert.Zero(t, held.Reachable())
		assert.Equal(t, 1, p.Stats().Active)
	})
}

func TestASharedContextIsCollectedOnceItsTasksAreCancelledWhileTheWorkersStayBusy(t *testing.T) {
	for _, how := range []string{"oldest first", "newest first", "by the context"} {
		t.Run(how, func(t *testing.T) {
			ForEachQueue(t, 64, func(t *testing.T, queue executor.Option) {
				p := FixedPool(t, 2, queue)
				HoldWorkers(t, p, 2)
				var held Payloads
				parent, cancel := context.WithCancel(t.Context())
				defer cancel()
				ctx := context.WithValue(parent, ValueKey{}, held.Next())
				futures := make([]*executor.Future[struct{}], 10)
				for i := range futures {
					futures[i] = Granted(p.Submit(ctx, Forbidden(t)))
				}
				require.Equal(t, 1, held.Reachable())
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
				assert.Zero(t, held.Reachable())
				assert.Equal(t, 2, p.Stats().Active)
			})
		})
	}
}

func TestGroupsThatShareABusyPoolKeepTheirOwnTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ran := FixedPool(t, 1), new(Recorder[int])
		release := HoldWorkers(t, p, 1)
		ctx, cancel := context.WithCancel(t.Context())
		dropped, kept := executor.NewGroup(ctx, p), executor.NewGroup(t.Context(), p)
		for i := range 3 {
			require.NoError(t, dropped.Go(t.Context(), Forbidden(t)))
			require.NoError(t, kept.Go(t.Context(), Adding(ran, i)))
		}
		cancel()
		require.ErrorIs(t, dropped.Wait(), context.Canceled)
		release()
		require.NoError(t, kept.Wait())
		assert.Equal(t, []int{0, 1, 2}, ran.All())
	})
}

func TestMaxInFlightHoldsOnABusyPoolWithRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		release := HoldWorkers(t, p, 1)
		g := executor.NewGroup(t.Context(), p, executor.MaxInFlight(3))
		for range 3 {
			require.NoError(t, g.Go(t.Context(), Noop))
		}
		fourth := GoCall(func() error { return g.Go(t.Context(), Noop) })
		assert.Empty(t, fourth)
		release()
		require.NoError(t, <-fourth)
		require.NoError(t, g.Wait())
	})
}

func TestADetachedTaskOfAGroupStaysQueuedWhenTheGroupsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		release := HoldWorkers(t, p, 1)
		ctx, cancel := context.WithCancel(t.Context())
		g := executor.NewGroup(ctx, p)
		require.NoError(t, g.Go(t.Context(), Taking(time.Second), executor.Detached()))
		cancel()
		synctest.Wait()
		assert.Equal(t, 1, p.Stats().Queued)
		release()
		require.NoError(t, g.Wait())
	})
}

func TestEachOfAFloodOfTasksWithAContextIsCountedByItsOwnOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, new(HandlerLog).Option())
		release := HoldWorkers(t, p, 1)
		for range 5 {
			require.NoError(t, p.ExecuteContext(context.Background(), Failing(ErrTask)))
			require.NoError(t, p.ExecuteContext(context.Background(), Noop))
		}
		release()
		require.NoError(t, p.Close())
		assert.EqualValues(t, 5, p.Stats().Failed)
		assert.EqualValues(t, 1+5, p.Stats().Succeeded)
	})
}
